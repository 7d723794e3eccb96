"""In a browser: a server that goes away, hangs, or changes its model."""

import shutil
import time

import pytest
from playwright.sync_api import expect
from server.explorer.browsing import check_health, enter, listed, press, settle
from server.proxy import nginx


@pytest.mark.parametrize("is_proxied", [True, False])
def test_an_outage_is_shown_and_no_old_list_passes_for_new(visit, shop, tmp_path, is_proxied):
    with nginx(tmp_path, f"location /shop/ {{ proxy_pass {shop.url}/; }}") as proxy:
        page = visit(f"{proxy}/shop" if is_proxied else shop, width=390)
        expect(listed(page)).to_have_count(12)
        settle(page)
        shop.stop()
        try:
            enter(page, "price to", "40")
            page.mouse.wheel(0, 5000)
            cause = "The proxy cannot reach the server (status 502)." if is_proxied else "The server cannot be reached."
            expect(page.locator("#notices")).to_contain_text(cause)
            expect(page.locator("#notices")).to_be_in_viewport()
            expect(page.locator("#list")).to_contain_text(cause)
            expect(listed(page)).to_have_count(0)
        finally:
            shop.start()
        check_health(page)
        expect(listed(page)).to_have_text(shop.names(where={"price": {"le": 40}}))
        expect(page.locator("#notices")).to_be_empty()


def test_waiting_shows_and_ends(visit, shop):
    page = visit(shop)
    expect(listed(page)).to_have_count(12)
    page.clock.install()
    page.route("**/recommend", lambda _: None)
    with page.expect_request("**/recommend"):
        enter(page, "User id", "2")
    expect(page.locator("#list .waiting")).to_have_text("Updating…")
    settled_elsewhere = page.locator(":is(#person, #item) [aria-busy=true]")
    expect(settled_elsewhere).to_have_count(0)
    page.clock.fast_forward(21_000)
    expect(page.locator("#list")).to_contain_text("did not answer within 20 seconds")
    page.unroute("**/recommend")
    page.locator("#list").get_by_role("button", name="Try again").click()
    expect(listed(page)).to_have_text(shop.names(user_id=2))


def test_the_page_follows_a_new_model_and_tells_of_a_broken_one(visit, shop, trained, films_file):
    def swap(change):
        before = shop.ask("GET", "/health")
        change()
        while all((health := shop.ask("GET", "/health"))[part] == before[part] for part in ("model", "problems")):
            time.sleep(0.05)
        check_health(page)
        return health

    page = visit(shop, "is.genre=Art")
    expect(listed(page)).to_have_text(shop.names(where={"genre": "Art"}))
    try:
        health = swap(lambda: shutil.copy(films_file, shop.model_file))
        expect(page.locator("#about")).to_have_text(f"60 users · 120 items · model {health['model']}")
        expect(page.locator("#rules")).to_contain_text("studio")
        expect(page.locator("#list")).to_contain_text("no item column 'genre'")
        press(page, "Take out genre is Art")
        expect(listed(page)).to_have_text(shop.names())

        health = swap(lambda: shop.model_file.write_text("broken"))
        expect(page.locator("#notices")).to_contain_text(health["problems"][0])
    finally:
        swap(lambda: shutil.copy(trained, shop.model_file))
