"""An evaluation's figures in words: who wins, in which scenario, and what to do about it."""

from dataclasses import dataclass
from typing import Literal

import polars as pl

from nvhcf.data.files.layout import count
from nvhcf.evaluation.figures import FEWEST_USERS, MODEL, WITHOUT_FEATURES, Figures
from nvhcf.metrics.intervals import Interval

Outcome = Literal["wins", "level", "loses", "unknown"]

SCENARIO_TITLES = {
    "discover": "Something new for a known user",
    "return": "Anything for a known user, repeats included",
    "newcomer": "The first item of a new user",
    "next": "The next item in a visit",
    "basket": "The rest of a basket",
    "known users": "Lists for known users",
    "new users": "Lists for new users",
}


@dataclass(frozen=True)
class Finding:
    """The subject against the rival that comes out best in one scenario, or in the whole test."""

    subject: str
    rival: str
    users: int
    rival_ndcg: float
    lead: Interval

    @property
    def outcome(self) -> Outcome:
        if self.users < FEWEST_USERS:
            return "unknown"
        return _outcome(self.lead)

    def sentence(self) -> str:
        if self.outcome == "unknown":
            return f"No verdict: it takes {FEWEST_USERS} test users, and there are {self.users}."
        if self.outcome == "level":
            return f"{self.subject} is level with {self.rival}: the gap between them could be chance."
        if not self.rival_ndcg:
            return f"{self.subject} beats every rival, as none of them has a hit."
        margin = f"{abs(self.lead.mean) / self.rival_ndcg:.0%}"
        if self.outcome == "wins":
            return f"{self.subject} beats every rival, and scores {margin} above the best, {self.rival}."
        return f"{self.subject} loses, and scores {margin} below {self.rival}."

    def advice(self) -> str:
        return {
            "wins": f"Use {self.subject} here.",
            "level": "Either will do here, as far as this log can tell.",
            "loses": f"Prefer {self.rival} here for now.",
            "unknown": "Evaluate a longer log, or hold out more of it with --test-share.",
        }[self.outcome]


def overall_finding(figures: Figures) -> Finding:
    leads = figures.differences.filter(metric="ndcg").with_columns(metric=pl.lit("lead"))
    return _finding(figures.subject, len(figures.exam.users), pl.concat([figures.scores, leads]))


def scenario_findings(figures: Figures) -> dict[str, Finding]:
    groups = figures.scenarios.group_by("scenario", "users", maintain_order=True)
    return {scenario: _finding(figures.subject, users, rows) for (scenario, users), rows in groups}


def headline(figures: Figures) -> str:
    """It names one rival, the strongest. The model without its features is no rival to choose, so it is not named."""
    finding = overall_finding(figures)
    subject = figures.subject
    if finding.outcome == "unknown":
        return finding.sentence()
    if finding.outcome == "loses":
        return f"{subject} LOSES to {finding.rival} on this data."
    if finding.outcome == "level" and finding.lead.mean < 0:
        return f"{subject} scores below {finding.rival} on this data, though within chance."
    if finding.outcome == "level":
        return f"{subject} is not clearly better than {finding.rival} on this data."
    lost = sum(each.outcome == "loses" for each in scenario_findings(figures).values())
    if lost:
        return f"{subject} beats every rival on this data as a whole, but loses in {count(lost, 'scenario')}."
    if WITHOUT_FEATURES in figures.loses_to:
        return f"{subject} beats every rival on this data, but does better without features."
    return f"{subject} beats every rival on this data."


def verdict(figures: Figures) -> list[str]:
    """A headline, then a sentence for each comparison and for each scenario."""
    lines = [headline(figures)]
    if len(figures.exam.users) < FEWEST_USERS:
        return lines
    means = dict(figures.table.select("recommender", "ndcg").iter_rows())
    for name, _, mean, low, high in figures.differences.filter(metric="ndcg").iter_rows():
        outcome = "Beats" if low > 0 else "Loses to" if high < 0 else "No clear difference from"
        share = f" ({mean / means[name]:+.0%})" if means[name] else ""
        lines.append(
            f"{outcome} {name}: NDCG@{figures.exam.plan.k} {mean:+.4f}{share}, 95% interval {low:+.4f} to {high:+.4f}."
        )
    findings = scenario_findings(figures)
    return lines + [f"{SCENARIO_TITLES[name]} ({name}): {finding.sentence()}" for name, finding in findings.items()]


def next_steps(figures: Figures) -> list[str]:
    finding = overall_finding(figures)
    if finding.outcome == "unknown":
        return [finding.advice()]
    outcomes = {finding.outcome, *(each.outcome for each in scenario_findings(figures).values())}
    steps = []
    if finding.outcome == "wins":
        steps.append(f"Put {figures.subject} to work where it wins.")
    if figures.subject == MODEL:
        if "loses" in outcomes or finding.outcome == "level":
            steps.append("Check at the end of this page that each column was read as you meant it.")
            steps.append("Run nvhcf tune on the same tables, and evaluate again with the settings that it writes.")
        steps.append(_about_features(figures))
    if figures.exam.plan.split not in ("replay", "time"):
        steps.append("This test ignores time, so a live site will score lower. A log with times allows a replay.")
    steps.append("Confirm the result on the site, by showing a share of its users the other list.")
    return steps


def _about_features(figures: Figures) -> str:
    if WITHOUT_FEATURES not in figures.answers:
        return "Add tables of items and users (--items, --users), which help most with those that have few events."
    row = figures.differences.filter(recommender=WITHOUT_FEATURES, metric="ndcg").select(Interval._fields).row(0)
    return {
        "wins": "Keep the columns that describe items and users: the lists are better with them than without.",
        "level": "The columns that describe items and users make no clear difference here. Richer ones may.",
        "loses": "The lists are better without the columns that describe items and users. Find the misleading ones.",
    }[_outcome(Interval(*row))]


def _outcome(lead: Interval) -> Outcome:
    if lead.low > 0:
        return "wins"
    return "loses" if lead.high < 0 else "level"


def _finding(subject: str, users: int, rows: pl.DataFrame) -> Finding:
    """A clear loss to any rival comes first, then any that is not clearly beaten, and among those the strongest."""
    leads = rows.filter(pl.col("recommender") != WITHOUT_FEATURES, metric="lead")
    leads = leads.sort(pl.col("high") >= 0, pl.col("low") > 0, "mean", maintain_order=True)
    rival, *lead = leads.select("recommender", *Interval._fields).row(0)
    ndcg = rows.filter(recommender=rival, metric="ndcg")["mean"].item()
    return Finding(subject, rival, users, ndcg, Interval(*lead))
