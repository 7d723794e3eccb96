"""How a test was made, in words, with everything that it left out."""

from nvhcf.data.files.layout import count
from nvhcf.evaluation.experiment import Experiment
from nvhcf.evaluation.figures import Figures
from nvhcf.evaluation.replay import MOST_USERS, Replay

_HELD_OUT = {
    "replay": "Replayed every event from {since} on",
    "time": "Held out every event from {since} on",
    "random": "Held out events at random",
    "latest": "Held out each user's latest like, or a random one where there are no times",
    "new-users": "Held out some users with all their events",
    "new-items": "Held out some items with all their events",
    "cold-users": "Held out events at random, and gave 30% of them a fresh user id",
    "cold-items": "Held out events at random, and gave 30% of them a fresh item id",
}


def describe_method(figures: Figures) -> list[str]:
    experiment = figures.exam
    n = experiment.counts()
    held_out = _HELD_OUT[experiment.plan.split or ""].format(since=experiment.split.since)
    lines = [f"{held_out}: {count(n['training_events'], 'event')} to train on, {n['test_events']:,} to test on."]
    unscored = "Test users left with nothing to score"
    if isinstance(experiment, Replay):
        unscored += f", or beyond the {MOST_USERS:,} drawn for each scenario and slice"
        lines.append(
            f"Asked for {count(len(experiment.lists), 'list')} in {count(len(experiment.slices), 'slice')}, "
            "and then gave each slice's events to the recommenders."
        )
        if experiment.plan.repeats:
            lines.append("An item that the user had before counts as a hit, except in the scenario 'discover'.")
    lines.append(
        f"Scored {count(n['scored_pairs'], 'liked pair')} of {count(n['scored_users'], 'user')}, "
        f"{n['new_users']:,} of them new. {_ranked_among(experiment)}"
    )
    remarks = {
        "Rows left out for lack of a user or an item": experiment.data.report.rows_without_ids,
        "Events left out of both parts for lack of a time": n["undated_events"],
        "Test pairs left out as no like": n["not_liked_pairs"],
        "Test pairs left out because the user had the item in training (--repeats counts them)": n["repeat_pairs"],
        unscored: n["unscored_users"],
        "Scored pairs whose item was in neither earlier events nor the item table": n["unlisted_item_pairs"],
    }
    for name, users in users_without_list(figures).items():
        remarks[f"Users who score 0 because {name} has no list for them"] = users
    return lines + [f"{remark}: {number:,}." for remark, number in remarks.items() if number]


def users_without_list(figures: Figures) -> dict[str, int]:
    return {name: len(figures.exam.users) - own["user_id"].n_unique() for name, own in figures.answers.items()}


def _ranked_among(experiment: Experiment) -> str:
    if experiment.plan.negatives:
        return f"Each pair was ranked among {experiment.plan.negatives} sampled items."
    return "Ranked all items." if experiment.split.among is None else "Ranked the held-out items."
