"""The checks of a new log against the present model. tests/cli/test_evaluate.py has the rest of the promotion check."""

import polars as pl
import pytest

from nvhcf import NVHCF, Settings
from nvhcf.evaluation.promotion import promotion_checks

QUICK = Settings(epochs=2, dim=8)
KNOWN = 6000  # of the log's 7,020 events
HARMS = {
    "swapped columns": {"user_id": pl.col("item_id"), "item_id": pl.col("user_id")},
    "shifted item ids": {"item_id": pl.col("item_id") + 1},
    "shifted user ids": {"user_id": pl.col("user_id") + 1},
    "renamed items": {"item_id": pl.col("item_id") + 1000},
}


@pytest.fixture(scope="module")
def events(log):
    return log.sort("timestamp")


@pytest.fixture(scope="module")
def present(events):
    return NVHCF(QUICK).fit(events.head(KNOWN))


def failure(log, present):
    checks = promotion_checks((log, None, None), QUICK, present=present, max_drop=0.05)
    return next((check.finding for check in checks if not check.passed), None)


@pytest.mark.parametrize("harm", HARMS)
def test_a_broken_log_fails_however_well_it_can_be_learned(harm, events, present):
    broken = events.with_columns(**HARMS[harm])
    assert "of the present model's" in failure(broken, present)
    assert "can be predicted" in failure(broken.drop("timestamp"), present)


@pytest.mark.parametrize("harm", HARMS)
def test_a_log_that_broke_after_the_last_training_fails(harm, events, present):
    news = events[KNOWN:].with_columns(**HARMS[harm])
    assert "events from 2023" in failure(pl.concat([events.head(KNOWN), news]), present)


def test_a_date_far_ahead_hides_no_stale_export(events):
    stray = events.head(1).with_columns(timestamp=pl.lit(4_070_908_800, pl.Int64))
    present = NVHCF(QUICK).fit(pl.concat([events, stray]))
    assert "are later" in failure(pl.concat([events.head(5500), stray]), present)


@pytest.mark.parametrize("change", ["a moving window", "ids as text", "ratings begin"])
def test_a_sound_log_passes_and_the_present_model_is_left_alone(change, events, present):
    log = {
        "a moving window": events[300:],
        "ids as text": events.cast({"item_id": pl.String}),
        "ratings begin": events.with_columns(rating=pl.when(pl.int_range(pl.len()) > KNOWN).then(5)),
    }[change]
    assert failure(log, present) is None
    assert len(present.events()) == KNOWN
