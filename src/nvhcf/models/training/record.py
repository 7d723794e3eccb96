"""What happened in training."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import isnan
from typing import NamedTuple, Self

import polars as pl


class Round(NamedTuple):
    epoch: float
    loss: float
    validation: float | None  # the validation model's loss on the hold-out; None where the data are too few for one
    seconds: float

    @classmethod
    def of(cls, row: Iterable[float]) -> Self:
        """From a row of an array, in which NaN stands for None."""
        epoch, loss, validation, seconds = map(float, row)
        return cls(epoch, loss, None if isnan(validation) else validation, seconds)


@dataclass(frozen=True)
class TrainingRecord:
    rounds: list[Round]
    seconds: float

    @property
    def curves(self) -> pl.DataFrame:
        return pl.DataFrame(self.rounds, schema=dict.fromkeys(Round._fields, pl.Float64), orient="row")

    def summary(self) -> str:
        lines = [f"Trained for {self.rounds[-1].epoch:.0f} epochs in {self.seconds:.1f} s."]
        for name in ("loss", "validation"):
            if values := self.curves[name].drop_nulls().to_list():
                lines.append(f"  {name:<10}  {values[0]:8.3f} {_sparkline(values)} {values[-1]:.3f}")
        return "\n".join(lines)


def _sparkline(values: list[float], width: int = 40) -> str:
    """In ASCII, as the fonts and code pages of Windows lack the block characters."""
    low, span = min(values), max(values) - min(values) or 1
    return "".join("_.-:=+*#"[round(7 * (value - low) / span)] for value in values[:: -(-len(values) // width)])
