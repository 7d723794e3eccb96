"""Writes the linear rankers that serve a log too small to train any: python benchmarks/default_weights.py

They are the mean of those fitted to a few small generated shops.
"""

import json
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from nvhcf import Settings
from nvhcf.arrays import Floats
from nvhcf.data.dataset import read_dataset
from nvhcf.data.shop import generate_shop
from nvhcf.models.hybrid.config import HybridConfig, RankerConfig
from nvhcf.models.hybrid.default_weights import FILE
from nvhcf.models.hybrid.fit import ask, hold_out
from nvhcf.models.hybrid.ranker import Ranker
from nvhcf.models.hybrid.signals.base import Context
from nvhcf.models.hybrid.training.ranker import fit_ranker
from nvhcf.models.hybrid.training.vae import train_vaes
from nvhcf.models.hybrid.validation.lists import Lists
from nvhcf.models.training.loop import Run, serial_torch
from nvhcf.runtime.learning import interactions_in
from nvhcf.workers import Workers, serial_blas

SHOPS = [(600, 100, 6_000), (1500, 300, 15_000), (1000, 500, 20_000)]  # users, items and events
# More of any of these speaks for an item on any site. What age or idleness mean differs too much between sites.
USED = re.compile(r"latent|profile|base|svd|(newcomer_)?likes|own(_count)?|users_by.*|(?!repeat_).*_\d")


def fitted_weights(columns: list[str], lists: Lists, config: RankerConfig) -> Floats:
    """Inputs that get a negative weight are left out, until none does."""
    is_used = np.array([bool(USED.fullmatch(name)) for name in columns])
    while True:
        own = replace(lists, values=lists.values * is_used)
        weights = fit_ranker(own, Ranker.of_weights(columns, {}), config, seed=0).linear
        if (weights >= 0).all():
            return weights
        is_used &= weights > 0


def mean_weights(is_timed: bool) -> dict[str, dict[str, float]]:
    config = HybridConfig()
    linear = replace(config.ranker, hidden=0, fewest_lists=30, linear_penalty=60)
    found = defaultdict(lambda: defaultdict(list))
    for seed, (users, items, events) in enumerate(SHOPS):
        log, profiles, catalogue = generate_shop(users=users, items=items, events=events, seed=seed)
        settings, run = Settings(seed=seed), Run(Workers(), lambda *_: None)
        data = interactions_in(read_dataset(log if is_timed else log.drop("timestamp"), profiles, catalogue, settings))
        context = Context(settings, config, data, run.workers)
        validation = hold_out(context)
        (_, validated), _ = train_vaes(context, validation, run)
        asked = ask(context, validation, validated)
        for name in ("newcomer", "known"):
            columns, lists = asked[name]
            for column, weight in zip(columns, fitted_weights(columns, lists, linear).tolist(), strict=True):
                found[name][column].append(weight)
    means = {name: {column: round(np.mean(own), 3) for column, own in each.items()} for name, each in found.items()}
    return {name: {column: weight for column, weight in each.items() if weight} for name, each in means.items()}


if __name__ == "__main__":
    with serial_torch(), serial_blas():
        weights = {"timed": mean_weights(is_timed=True), "untimed": mean_weights(is_timed=False)}
    Path(str(FILE)).write_text(json.dumps(weights, indent=1) + "\n")
