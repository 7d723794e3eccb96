"""In a browser: previews of placements, and their results."""

from playwright.sync_api import expect
from server.explorer.browsing import enter, expect_chips, press, settle


def tiles(page, placement):
    return page.locator(f".placement[data-name={placement}] .name")


def test_previews_are_the_sites_lists_and_leave_no_results(visit, films):
    def preview(placement, **question):
        return films.names(f"/placements/{placement}", user_id=7, preview=True, **question)

    page = visit(films, width=320)
    expect(page.locator("#rules")).to_contain_text('where = {"price":{"ge":0}}')
    page.get_by_label("User id").fill("7")
    page.keyboard.press("Escape")
    page.get_by_role("link", name="Placements").click()
    expect(tiles(page, "home")).to_have_text(preview("home"))
    expect(page.locator("#basket-page")).to_contain_text("Add an item to the basket")

    enter(page, "Product", "leon")
    [leon] = films.ask("GET", "/items", search="leon")["items"]
    expect(page.locator("#product .name")).to_have_text(leon["title"])
    expect(tiles(page, "product")).to_have_text(preview("product", item_id=leon["item_id"]))
    page.locator("#product").get_by_role("button", name="+ Basket").click()
    expect_chips(page, "basket", [leon["title"]])
    expect(tiles(page, "cart")).to_have_text(preview("cart", basket=[leon["item_id"]]))
    expect(tiles(page, "category")).to_have_count(12)
    settle(page)
    assert page.evaluate("document.documentElement.scrollWidth") <= 320

    page.get_by_role("link", name="Results").click()
    expect(page.locator("#results")).to_contain_text("No placement has served a list")
    groups = [films.ask("GET", "/placements/home", user_id=user)["control"] for user in range(8)]
    press(page, "Refresh")
    model = films.ask("GET", "/health")["model"]
    row = page.locator("tr", has_text="home (control)").locator("td")
    expect(row).to_have_text(["home (control)", model, str(sum(groups)), "0", "0", "0"])
    expect(page.get_by_role("group", name="Lifts")).to_contain_text("too early to say")
    assert page.evaluate("document.documentElement.scrollWidth") <= 320

    results = films.ask("GET", "/results", days=7)
    results["lifts"][0] |= {"lift": 0.123, "low": -0.02, "high": 0.3, "verdict": "no clear difference"}
    page.route("**/results?days=30", lambda route: route.fulfill(json=results))
    page.get_by_label("Period").select_option("30")
    cells = page.get_by_role("group", name="Lifts").locator("td")
    expect(cells).to_contain_text(["no clear difference", "+12.3%", "-2% to +30%"])
