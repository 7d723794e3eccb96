"""Evaluation on held-out events: splits, scores with their intervals, and comparisons."""

from nvhcf.data.files.tables import Tables
from nvhcf.evaluation.comparison import evaluate
from nvhcf.evaluation.lists import score_lists
from nvhcf.evaluation.recommender import Recommender
from nvhcf.evaluation.results import Evaluation
from nvhcf.evaluation.sampled import sampled_ranks, score_ranks, with_negatives
from nvhcf.evaluation.splits import Split, at_random, by_time, cold_samples, leave_latest_out, newcomers
from nvhcf.evaluation.tuning import Tuning, tune
from nvhcf.metrics.intervals import Interval, bootstrap, paired_bootstrap

__all__ = [
    "Evaluation",
    "Interval",
    "Recommender",
    "Split",
    "Tables",
    "Tuning",
    "at_random",
    "bootstrap",
    "by_time",
    "cold_samples",
    "evaluate",
    "leave_latest_out",
    "newcomers",
    "paired_bootstrap",
    "sampled_ranks",
    "score_lists",
    "score_ranks",
    "tune",
    "with_negatives",
]
