"""In a browser: widths from a small phone's to a laptop's, and pictures."""

import pytest
from playwright.sync_api import expect
from server.explorer.browsing import listed, press, settle

MEASURE = """() => ({
    overflow: document.documentElement.scrollWidth - innerWidth,
    spill: Math.max(...[...document.querySelectorAll("#list li")].map((row) => row.scrollWidth - row.clientWidth)),
    narrowestName: Math.min(...[...document.querySelectorAll("#list .named")].map((name) => name.offsetWidth)),
    tallestRow: Math.max(...[...document.querySelectorAll("#list li")].map((row) => row.offsetHeight)),
})"""


@pytest.mark.parametrize("site", ["shop", "films"])
def test_names_are_readable_and_the_reasons_in_view_at_every_width(visit, request, site):
    page = visit(request.getfixturevalue(site), "user=7")
    expect(listed(page)).to_have_count(12)
    for width in (320, 390, 768, 1179, 1200, 1280, 1366):
        page.set_viewport_size({"width": width, "height": 768})
        expect(page.locator("section#item" if width >= 1180 else "dialog#item")).to_have_count(1)
        measured = page.evaluate(MEASURE)
        assert measured["overflow"] <= 0, width
        assert measured["spill"] == 0, width
        assert measured["narrowestName"] >= 170, width
        assert measured["tallestRow"] <= 140, width

        why = page.get_by_role("button", name="Why?").last
        why.click()
        expect(page.locator("#item-name")).to_have_text(listed(page).last.text_content())
        expect(page.locator("#item-name")).to_be_in_viewport()
        if width < 1180:
            press(page, "Close")
            expect(why).to_be_focused()


def test_pictures_come_only_from_where_the_operator_allows(visit, films):
    [film] = films.ask("POST", "/recommend", {"k": 1})["items"]
    [row] = films.rows(film["item_id"])
    picture = f"http://localhost:{films.port}/static/docs/favicon.png"
    films.ask("PUT", "/items", {"items": [{"item_id": row["item_id"], "poster": picture}]})
    try:
        page = visit(films, f"is.studio={row['studio']}")
        expect(listed(page)).to_have_count(2)
        settle(page)
        expect(page.locator("#list img")).to_have_attribute("src", picture)
        page.wait_for_function("() => document.querySelector('#list img').naturalWidth > 0")
    finally:
        films.ask("PUT", "/items", {"items": [{"item_id": row["item_id"], "poster": row["poster"]}]})


def test_the_api_docs_load_without_the_internet(visit, shop):
    page = visit(shop)
    page.get_by_role("link", name="API").click()
    expect(page.locator("#swagger-ui")).to_contain_text("/events")
