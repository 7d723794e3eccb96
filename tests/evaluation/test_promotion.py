"""The checks of a new log against the present model. tests/cli/test_evaluate.py has the rest of the promotion check."""

from datetime import datetime

import polars as pl
import pytest

from nvhcf import NVHCF, Settings
from nvhcf.evaluation.continuity import continuity_checks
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
    likes = events.with_columns(pl.from_epoch("timestamp"), is_like=True)
    stray = likes.head(1).with_columns(timestamp=datetime(2099, 1, 1))
    first = next(continuity_checks(pl.concat([likes, stray]), pl.concat([likes.head(5500), stray]), threads=1))
    assert not first.passed
    assert "are later" in first.finding


def test_a_sound_log_passes_and_the_present_model_is_left_alone(events, present):
    """Its window has moved on, its ids have become text, and ratings have begun."""
    log = events.with_columns(rating=pl.when(pl.int_range(pl.len()) > KNOWN).then(5)).cast({"item_id": pl.String})
    assert failure(log[300:], present) is None
    assert len(present.events()) == KNOWN
