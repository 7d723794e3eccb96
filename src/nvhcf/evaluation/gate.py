"""Until cli/job.py has moved to `promotion`."""

from collections.abc import Iterator
from typing import Any

from nvhcf.evaluation.promotion import Check, promotion_checks


def check(data: Any, min_ndcg: float | None, present: Any, max_drop: float, untrained: Any) -> Iterator[Check]:
    options = {"present": present, "min_ndcg": min_ndcg, "max_drop": max_drop, **untrained.keywords}
    return promotion_checks(data.tables, data.settings, **options)
