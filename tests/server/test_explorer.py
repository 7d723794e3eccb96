"""The page in headless Chromium."""

import re
import shutil
from statistics import mean

import httpx2
import pytest
from playwright.sync_api import expect, sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
TITLE = "<script>window.ran = 1</script><img src=x onerror='window.ran = 1'>"

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="there is no chromium on PATH")


@pytest.fixture(scope="module")
def url(server_process, trained, tmp_path_factory):
    model = shutil.copy(trained, tmp_path_factory.mktemp("explored") / "shop.nvhcf")
    with server_process(model, NVHCF_API_KEY="secret") as (_, url):
        yield url


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def page(browser, url):
    """Past the question for the key. Whatever the test does, nothing may fail or come from elsewhere."""
    with browser.new_page(reduced_motion="reduce") as page:
        errors, requests = [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(url)
        page.fill("#key", "secret")
        page.press("#key", "Enter")
        expect(page.locator("#detail")).to_be_visible()
        yield page
        expect(page.locator("#problem")).to_be_hidden()
        assert errors == []
        assert all(request.startswith((f"{url}/", "data:")) for request in requests)


def ask(url, **question):
    body = {"k": 12, "details": True, **question}
    return httpx2.post(f"{url}/recommend", json=body, headers={"X-API-Key": "secret"}).json()["items"]


def names(url, tables, **question):
    name_of = dict(tables.items.select("item_id", "name").iter_rows())
    return [name_of[item["item_id"]] for item in ask(url, **question)]


def test_a_profile_and_clicks_change_the_list(page, url, tables):
    listed = page.locator("#list .name")
    expect(listed).to_have_text(names(url, tables))
    page.fill("#profile [name=segment]", "Art")
    page.press("#profile [name=segment]", "Enter")
    expect(listed).to_have_text(for_art := names(url, tables, features={"segment": "Art"}))

    [liked] = tables.items.filter(name=for_art[0])["item_id"]
    listed.first.click()
    expect(listed).to_have_text(names(url, tables, features={"segment": "Art"}, history=[liked]))
    doubt = mean(item["score_std"] for item in ask(url, features={"segment": "Art"}, history=[liked]))
    expect(page.locator("#doubt")).to_have_text(f"± {doubt:.2f}")
    expect(page.locator("#trail i")).to_have_count(2)
    expect(page.locator("#reasons")).to_contain_text(f"Liked {for_art[0]}")
    expect(page.locator("#similar li")).to_have_count(5)

    page.click("#session button")
    expect(listed).to_have_text(for_art)
    page.select_option("#filters [name=genre]", "Music")
    expect(listed).to_have_text(names(url, tables, features={"segment": "Art"}, where={"genre": "Music"}))


def test_a_user_whose_id_javascript_would_round(page, url, tables):
    page.fill("#user", str(user := 2**63 - 1))
    expect(page.locator("#users option")).to_have_attribute("value", str(user))
    page.press("#user", "Enter")
    expect(page.locator("#list .name")).to_have_text(names(url, tables, user_id=user))
    expect(page.locator("#profile [name=segment]")).to_have_value(tables.users["segment"][-1])


def test_a_new_item_gets_an_audience_and_its_title_stays_text(page):
    page.click("#open-new")
    for name, value in {"item_id": "7", "name": TITLE, "genre": "Art", "brand": TITLE, "price": "9.5"}.items():
        page.fill(f"#new [name={name}]", value)
    page.click("#new .primary")
    expect(page.locator("#new-problem")).to_contain_text("already")
    page.fill("#new [name=item_id]", "new/<b>")
    page.click("#new .primary")
    expect(page.locator("#detail-name")).to_have_text(TITLE)
    expect(page.locator("#audience li")).to_have_count(5)

    page.fill("#search", "<script>")
    page.click("#found button")
    expect(page.locator("#session")).to_have_text(TITLE)
    page.click("#session button")
    page.evaluate("title => document.querySelector('#filters [name=brand]').add(new Option(title))", TITLE)
    page.select_option("#filters [name=brand]", TITLE)
    expect(page.locator("#list .name")).to_have_text([TITLE])
    assert page.evaluate("[window.ran, document.querySelectorAll('body script, img, b').length]") == [None, 0]

    page.click("#remove")
    expect(page.locator("#empty")).to_be_visible()
    page.select_option("#filters [name=brand]", "")
    expect(page.locator("#list .name")).to_have_count(12)
    deleted = []
    page.on("request", lambda request: request.method == "DELETE" and deleted.append(request.url))
    page.dispatch_event("#remove", "click")  # a double click's second half, after the list has moved on
    page.evaluate("fetch('health')")
    assert deleted == []
    expect(page.locator("#about")).to_have_text(re.compile(" 120 items"))


def test_the_api_docs_load_without_the_internet(page, url):
    page.goto(f"{url}/docs")
    expect(page.locator("#swagger-ui")).to_contain_text("/events")
