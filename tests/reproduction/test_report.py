"""The plan and the report, on made-up results whose right reading is known."""

import numpy as np
import polars as pl
import pytest

from nvhcf.metrics.intervals import Interval
from nvhcf.reproduction.claims import Tally
from nvhcf.reproduction.corpus import TITLES, load_corpus
from nvhcf.reproduction.plan import MODELS, OURS, PAPER, RIVALS, Cell, plan
from nvhcf.reproduction.report import REPORT, report
from nvhcf.reproduction.store import Result, Store

TESTS = ("validation", "latest", "cold users", "cold items", "new users", "new items")


def level(cell):
    """The paper's model leads and peaks at D = 100, NFM is next, and a search's last entry is its best."""
    if cell.protocol == "validation":
        return 0.1 * (1 + cell.model.search.index(cell.values))
    if cell.model is PAPER:
        return 0.8 + 0.1 * (cell.values.get("dim") == 100) + 0.05 * (cell.values.get("user_prior") is False)
    return {"NFM": 0.6, "default": 0.5}.get(cell.model.key, 0.4)


@pytest.fixture(scope="module")
def store(data_folder, tmp_path_factory):
    store, names = Store(tmp_path_factory.mktemp("results")), ["ml-100k", "lastfm-2k"]
    for name in names:
        store.admit(load_corpus(name, data_folder))
    for cell in plan(names):
        values = level(cell) + np.tile([-0.1, 0.1], 3 * len(TESTS))
        scores = pl.DataFrame(dict.fromkeys(("HR@5", "NDCG@5", "HR@10", "NDCG@10"), values))
        with store.claim(path := store.path(cell), wait=False):
            store.write(path, Result(scores.with_columns(test=np.repeat(TESTS, 6)), 2, 1))
    return store


@pytest.fixture(scope="module")
def files(store):
    return report(store)


def test_the_plan_fills_every_cell(files):
    assert "not run" not in files[REPORT].lower()
    assert "unfinished" not in files[REPORT]
    assert set(files) == {REPORT, "paper-dim.svg", "paper-negatives.svg"}
    assert all(name in files["paper-negatives.svg"] for name in ("NVHCF.paper()", "NeuMF", "NFM", "BPR", "Lastfm"))


@pytest.mark.parametrize(
    "row",
    [
        "| NVHCF is best in nearly every cell | holds | 4 | 0 | 0 |",
        "| Most neural models beat PMF | in part | 4 | 12 | 0 |",
        "| Cold: NFM beats CVAE, DCF and aSDAE | holds | 10 | 0 | 0 |",
        "| The best D is 100 on MovieLens, 150 on Lastfm | in part | 8 | 6 | 2 |",
        "| The best negative ratio is 6 to 8 | not shown | 0 | 12 | 0 |",
        "| Both priors beat one or none | fails | 0 | 4 | 8 |",
        "| NVHCF.paper() | **0.800** | **0.800** | **0.800** | **0.800** |",
        "| Lastfm HR@5 | NFM | 1 of 15, +0.200 (+0.200 to +0.200) | 2 of 15, -0.100 (-0.100 to -0.100) |",
        "| ML-100K | NVHCF.paper() | 0.800 | 0.800 | **0.900** | 0.800 | 0.800 |",
        "| NVHCF.paper() | 2.0 | 2.0 | 32 | 1.6 |",
    ],
)
def test_the_report_reads_the_results(files, row):
    assert row in files[REPORT]


def test_a_search_chooses_the_settings_of_every_other_fit(store):
    als = RIVALS["ALS"]
    assert store.settings(Cell("ml-100k", "cold", als, {"dim": 25})) == {**als.search[-1], "dim": 25}


def test_cells_that_come_to_the_same_fit_share_it(store):
    def path(data, model, **values):
        return store.path(Cell(data, "latest", model, values))

    assert path("ml-100k", PAPER) == path("ml-100k", PAPER, dim=128, negatives=5) != path("ml-100k", PAPER, dim=64)
    assert path("ml-100k", RIVALS["VAE-CF"]) == path("ml-100k", RIVALS["VAE-CF"], dim=200)
    assert path("lastfm-2k", OURS[1]) == path("lastfm-2k", OURS[2])
    assert path("ml-100k", OURS[1]) != path("ml-100k", OURS[2])


def test_a_quick_run_is_a_part_of_the_full_one_with_every_model():
    quick, full = plan(["ml-100k"], quick=True), plan(list(TITLES))
    assert all(cell in full for cell in quick)
    assert {cell.model.label for cell in quick} == {model.label for model in MODELS}


def test_only_a_gap_whose_interval_leaves_out_zero_counts():
    assert Tally.of([Interval(2, 1, 3), Interval(2, -1, 5), Interval(-2, -5, 1), Interval(-2, -3, -1)]) == (1, 2, 1)
