"""The verdicts, and the report as a browser shows it."""

import re
import shutil

import polars as pl
import pytest
from playwright.sync_api import sync_playwright

from nvhcf import evaluate
from nvhcf.baselines import ItemKNN
from nvhcf.evaluation.figures import Figures
from nvhcf.evaluation.verdict import headline, next_steps, scenario_findings

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
A4_TEXT_WIDTH = 688  # in pixels


@pytest.fixture(scope="module")
def page(replayed, tmp_path_factory):
    if CHROMIUM is None:
        pytest.skip("there is no chromium on PATH")
    path = tmp_path_factory.mktemp("report") / "report.html"
    path.write_text(replayed.to_html(), encoding="utf-8")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"]).new_page()
        page.requested = []
        page.on("request", lambda request: page.requested.append(request.url))
        page.goto(path.as_uri())
        yield page


def perfect(replayed, *scenarios):
    """Lists that are right in some scenarios, and empty in the others."""
    truth = replayed.exam.truth.filter(pl.col("scenario").is_in(scenarios))
    return truth.with_columns(rank=pl.int_range(1, pl.len() + 1).over(replayed.exam.keys))


def test_a_win_as_a_whole_does_not_hide_a_lost_scenario(replayed):
    answers = {"nvhcf": perfect(replayed, "discover", "return", "newcomer"), "trending": perfect(replayed, "next")}
    figures = Figures(replayed.exam, answers | {"popularity": perfect(replayed)})
    assert headline(figures) == "nvhcf beats every rival on this data as a whole, but loses in 1 scenario."
    findings = scenario_findings(figures)
    assert [finding.outcome for finding in findings.values()] == ["wins", "wins", "wins", "loses"]
    assert findings["next"].sentence() == "nvhcf loses, and scores 100% below trending."
    assert any("nvhcf tune" in step for step in next_steps(figures))


def test_a_headline_names_one_rival(replayed):
    ours = replayed.answers["nvhcf"]
    answers = {"nvhcf": ours, "nvhcf without features": ours, "weak": perfect(replayed), "same": ours, "also": ours}
    assert headline(Figures(replayed.exam, answers)) == "nvhcf is not clearly better than same on this data."


def test_it_stands_alone_and_keeps_text_as_text(page):
    assert page.locator(".lists li").first.inner_text().startswith("<img/src=x")
    assert page.locator("img, script").count() == 0
    assert page.requested == [page.url]


def test_it_says_what_it_is_about_and_explains_its_terms(page, replayed):
    about = page.inner_text("#about")
    assert "9,000 events" in about
    assert f"{replayed.started:%Y-%m-%d at %H:%M}" in about
    assert page.locator(".verdict").count() == 1 + replayed.scenarios["scenario"].n_unique()
    assert page.locator("dt").all_inner_texts() == list(replayed.answers)
    assert "handed in" not in page.inner_text("dl")
    text = page.inner_text("body")
    assert text.index("What to do next") < text.index("NDCG@30, which scores") < text.index("is the 95% interval")


def test_coverage_keeps_three_digits(page, replayed):
    shown = page.locator("table", has_text="coverage").locator(".value").all_inner_texts()
    assert [float(text[:-1]) / 100 for text in shown] == pytest.approx(replayed.table["coverage"].to_list(), rel=0.005)


def test_examples_show_a_profile_a_rival_and_every_hit(page, replayed):
    late_hits = 0
    for example in page.locator(".example").all():
        assert re.search(r"country \w+", example.locator(".profile").inner_text())
        ours, theirs = example.locator("ol").all()
        assert "Offered by" in theirs.locator("..").inner_text()
        ranks = ours.locator(".hit").evaluate_all("hits => hits.map(hit => hit.value)")
        assert bool(ranks) == ("NDCG 0.000" not in example.locator("h3").inner_text())
        late_hits += sum(rank > 10 for rank in ranks)
    assert late_hits


@pytest.mark.parametrize(("media", "width"), [("screen", 320), ("screen", 1366), ("print", A4_TEXT_WIDTH)])
def test_nothing_is_cut_off_or_too_small_to_read(page, media, width):
    page.emulate_media(media=media)
    page.set_viewport_size({"width": width, "height": 800})
    right, size = page.locator("main *").evaluate_all(
        """all => [Math.max(...all.map(each => each.getBoundingClientRect().right)),
                   Math.min(...all.map(each => parseFloat(getComputedStyle(each).fontSize)))]"""
    )
    assert right <= width
    assert size >= (12 if media == "screen" else 10.5)


@pytest.mark.parametrize("plan", [{"split": "latest", "negatives": 20}, {"split": "new-items"}], ids=str)
def test_other_splits_have_a_report_too(plan, log, catalogue):
    html = evaluate(log.drop("timestamp"), None, catalogue, others={"ours": ItemKNN()}, model=False, **plan).to_html()
    assert "Lists for known users" in html
    assert ("Example lists" in html) == ("negatives" not in plan)
