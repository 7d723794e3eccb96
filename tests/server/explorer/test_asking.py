"""In a browser: people, likes, rules, search and the address."""

import re
from statistics import mean

from playwright.sync_api import expect
from server.explorer.browsing import enter, expect_chips, listed, press, settle


def test_a_view_is_built_up_kept_and_undone(visit, shop):
    page = visit(shop)
    expect(listed(page)).to_have_text(shop.names())
    enter(page, "segment", "Art")
    profile = {"features": {"segment": "Art"}}
    expect(listed(page)).to_have_text(for_art := shop.names(**profile))

    page.locator("#list .buttons button").first.click()
    liked = profile | {"history": [shop.ask("POST", "/recommend", profile)["items"][0]["item_id"]]}
    expect(listed(page)).to_have_text(shop.names(**liked))
    details = shop.ask("POST", "/recommend", liked | {"k": 12, "details": True})["items"]
    expect(page.locator("#doubt")).to_have_text(f"± {mean(item['score_std'] for item in details):.2f}")
    expect(page.locator("#reasons")).to_contain_text(re.compile("Liked |Their segment: Art|Its "))
    expect(page.locator("#similar li")).to_have_count(5)

    enter(page, "User id", str(user := 2**63 - 1))  # which JavaScript would round
    enter(page, "genre", "mus")
    expect(listed(page)).to_have_text(last := shop.names(**liked, user_id=user, where={"genre": "Music"}))
    expect(page.get_by_label("segment")).to_have_value("Art")

    page.reload()
    expect(listed(page)).to_have_text(last)
    expect_chips(page, "like", for_art[:1])
    assert "key" not in page.url
    for _ in range(3):
        page.go_back()
    expect(listed(page)).to_have_text(for_art)
    expect(page.get_by_label("User id")).to_have_value("")


def test_a_click_counts_once_and_keeps_the_focus(visit, shop):
    page = visit(shop)
    first, second, *_ = shop.names()
    button = page.locator("#list .buttons button").first
    expect(button).to_have_accessible_name(f"Like {first}")
    button.hover()
    for count in (1, 2):  # a double click so slow that the list changes in the middle of it
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        expect_chips(page, "like", [first])
        settle(page)
    expect_chips(page, "like", [first])
    expect(button).to_be_focused()

    page.locator("#like-chips button").press("Enter")
    expect(page.locator("#session")).to_be_focused()
    expect(listed(page).nth(1)).to_have_text(second)
    page.get_by_label("segment").fill("Pets")
    page.get_by_role("button", name=f"Like {second}").click(delay=400)  # the typed value's list could arrive meanwhile
    expect_chips(page, "like", [second])
    assert "profile.segment=Pets" in page.url


def test_what_the_model_does_not_know_is_marked(visit, shop):
    page = visit(shop, "user=nobody&profile.segment=Knitting&profile.age=abc&profile.size=9&like=gone")
    for text in ("no user “nobody”", "nothing about “Knitting”", "“abc” is not clearly a number", "no column for size"):
        expect(page.locator("#person")).to_contain_text(text)
    expect_chips(page, "like", ["Item gone (not in this model)"])
    expect(listed(page)).to_have_text(shop.names(features={"segment": "Knitting"}))

    enter(page, "User id", "1")
    expect(page.locator("#past li").first).to_contain_text(shop.ask("GET", "/users/1/events")["events"][0]["event"])


def test_a_users_whole_past_has_verdicts_and_dates(visit, films):
    page = visit(films, "user=7")
    expect(page.locator("#past")).to_contain_text("45 events: 30 liked, 15 disliked")
    events = films.ask("GET", "/users/7/events", k=45)["events"]
    lines = [f"{'liked' if event['weight'] > 0 else 'disliked'} · {event['timestamp'][:10]}" for event in events]
    for start in (0, 20, 40):
        expect(page.locator("#past li .hint")).to_have_text(lines[start : start + 20])
        if start < 40:
            press(page, "Older")


def test_every_column_and_every_value_can_have_a_rule(visit, films):
    page = visit(films)
    page.get_by_text("more columns").click()
    enter(page, "genres", "horr")
    expect(listed(page)).to_have_text(films.names(where={"genres": "Horror"}))
    enter(page, "subtitled", "y")
    enter(page, "price to", "22,50")
    expect(listed(page)).to_have_text(films.names(where={"genres": "Horror", "subtitled": True, "price": {"le": 22.5}}))
    enter(page, "price to", "abc")
    expect(page.locator("#list")).to_contain_text("'abc' is not a number")
    expect(listed(page)).to_have_count(0)

    press(page, "Clear the rules")
    enter(page, "plot contains", "ghosts")
    expect(listed(page)).to_have_text(films.names(where={"plot": {"contains": "ghosts"}}))
    enter(page, "plot contains", "")
    enter(page, "studio", "59")
    expect(listed(page)).to_have_text(films.names(where={"studio": "Studio 59"}))


def test_search_follows_the_keys_and_says_when_nothing_matches(visit, films):
    page = visit(films)
    search = page.get_by_role("combobox", name="Like an item")
    search.fill("zzz")
    expect(page.locator("#session")).to_contain_text("Nothing matches “zzz”")
    search.press("Escape")
    expect(page.locator(".options")).to_have_count(0)
    enter(page, "Like an item", "leon")
    expect_chips(page, "like", ["Léon: The Professional (1994)"])

    search.fill("up")
    expect(page.locator("[role=option] .name").first).to_have_text("Up (2009)")
    second = page.locator("[role=option] .name").nth(1).inner_text()
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        search.press(key)
    expect_chips(page, "like", ["Léon: The Professional (1994)", second])
