"""In a browser: trying, saving, correcting and removing an item."""

from playwright.sync_api import expect
from server.explorer.browsing import listed, press, record_writes, settle

MARKUP = "<script>window.ran = 1</script><img src=x onerror='window.ran = 1'>"


def fill(page, **values):
    for label, text in values.items():
        page.locator("#editor").get_by_label(label, exact=True).and_(page.locator("input")).fill(text)


def test_an_item_is_tried_saved_corrected_and_removed(visit, films):
    page = visit(films)
    writes = record_writes(page)
    catalogue = films.ask("GET", "/items", k=1000)
    press(page, "Try a new item")
    fill(page, title=MARKUP, genres="Horror|Thriller|Polka", price="abc")
    expect(page.locator("#editor")).to_contain_text("nothing about “Polka”.")
    press(page, "Try it")
    expect(page.locator("#editor")).to_contain_text("Correct price first")
    fill(page, price="12,50")
    expect(page.locator("#editor")).to_contain_text("Read as 12.5.")
    press(page, "Try it")
    expect(page.locator("#item-name")).to_have_text(MARKUP)
    expect(page.locator("#audience li")).to_have_count(5)
    page.reload()
    expect(page.locator("#item-name")).to_have_text(MARKUP)
    assert writes == []

    press(page, "Save…")
    page.fill("#item-id", f"{2**62 + 5} ")
    press(page, "Save")
    expect(page.locator("#saving")).to_contain_text("already")
    page.fill("#item-id", " new/<b>")
    page.get_by_role("button", name="Save", exact=True).dblclick()
    expect(page.locator("#about")).to_contain_text("121 items")
    [saved] = films.rows("new/<b>")
    assert (saved["title"], saved["genres"], saved["price"]) == (MARKUP, ["Horror", "Thriller", "Polka"], 12.5)

    page.reload()
    press(page, "Try other values")
    expect(page.locator("#editor").get_by_label("genres")).to_have_value("Horror|Thriller|Polka")
    fill(page, price="9")
    press(page, "Try it")
    press(page, "Save…")
    press(page, "Save")
    expect(page.locator("#trial")).to_have_count(0)
    assert films.rows("new/<b>") == [saved | {"price": 9}]
    assert page.evaluate("[window.ran, document.querySelectorAll('body script, img, b').length]") == [None, 0]

    page.get_by_role("button", name="Remove…").dblclick()
    press(page, "Remove")
    expect(page.locator("#removal .problem").last).to_have_text("Type new/<b> to remove this item.")
    page.fill("#item-id", "new/<b>")
    page.get_by_role("button", name="Remove", exact=True).dblclick(delay=100)
    expect(page.locator("#about")).to_contain_text("120 items")
    settle(page)
    assert writes == ["PUT", "PUT", "DELETE"]
    assert films.ask("GET", "/items", k=1000) == catalogue


def test_keys(visit, shop):
    page = visit(shop, "user=3", key=None)
    expect(page.locator("#key-note")).to_be_empty()
    page.fill("#key", "wrong ключ")
    press(page, "Continue")
    expect(page.locator("#key-note")).to_have_text("The server does not accept that key.")
    expect(page.locator("#key")).to_be_focused()
    page.fill("#key", "read")
    press(page, "Continue")
    expect(page.locator("#read-only")).to_be_visible()

    page.reload()
    expect(listed(page)).to_have_text(shop.names(user_id=3))
    press(page, "Try other values")
    expect(page.get_by_role("button", name="Remove…")).to_have_count(0)
    fill(page, price="1")
    press(page, "Try it")
    expect(page.locator("#trial")).to_contain_text("Saving it needs the full key")
    expect(page.locator("#audience li")).to_have_count(5)
    expect(page.get_by_role("button", name="Save…")).to_have_count(0)
