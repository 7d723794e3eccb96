"""Steps that several of the browser's tests take."""

from playwright.sync_api import expect


def listed(page):
    return page.locator("#list .name")


def settle(page):
    """Wait until the page shows something and awaits nothing."""
    page.wait_for_function("() => document.querySelector('.answer') && !document.querySelector('[aria-busy=true]')")


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def enter(page, label, text):
    field = page.get_by_label(label, exact=True).and_(page.locator("input"))
    field.fill(text)
    field.press("Enter")


def expect_chips(page, parameter, texts):
    expect(page.locator(f"#{parameter}-chips li")).to_have_text(texts)


def check_health(page):
    """Sooner than the page's own timer would."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def record_writes(page):
    writes = []
    page.on("request", lambda request: request.method in ("PUT", "DELETE") and writes.append(request.method))
    return writes
