"""What the paper says in words, as comparisons between stored results."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from nvhcf.arrays import Array
from nvhcf.metrics.intervals import Interval, bootstrap_columns
from nvhcf.reproduction.plan import DIM, NEGATIVES, PAPER, PRIORS, RIVALS, Cell, Sweep
from nvhcf.reproduction.store import Store

_IN_THE_PAPER = ("ItemKNN", "PMF", "BPR", "NeuMF", "VAE-CF", "CVAE", "DCF", "aSDAE", "NFM")
_AT_5 = ("HR@5", "NDCG@5")


@dataclass(frozen=True)
class Comparison:
    """It says that the mean of `ahead` is above the best of `behind`."""

    ahead: Sequence[Cell]
    behind: Sequence[Cell]
    measure: str
    test: str = "latest"

    def differences(self, store: Store) -> Array | None:
        """For each sample or user. None while a result is missing."""
        cells = [*self.ahead, *self.behind]
        found = [values for cell in cells if (values := store.values(cell, self.test, self.measure)) is not None]
        if len(found) < len(cells):
            return None
        differences: Array = np.mean(found[: len(self.ahead)], axis=0) - max(found[len(self.ahead) :], key=np.mean)
        return differences


def intervals(differences: Sequence[Array]) -> list[Interval]:
    """Those of one length share their resamples, which are most of the cost."""
    found: dict[int, Interval] = {}
    for length in {len(each) for each in differences}:
        places = [place for place, each in enumerate(differences) if len(each) == length]
        found |= zip(places, bootstrap_columns(np.column_stack([differences[place] for place in places])), strict=True)
    return [found[place] for place in range(len(differences))]


class Tally(NamedTuple):
    """Of a claim's comparisons. One whose interval includes zero is within noise."""

    supporting: int
    within_noise: int
    against: int

    @classmethod
    def of(cls, gaps: Sequence[Interval]) -> Self:
        supporting = sum(gap.low > 0 for gap in gaps)
        against = sum(gap.high < 0 for gap in gaps)
        return cls(supporting, len(gaps) - supporting - against, against)

    @property
    def verdict(self) -> str:
        if self.against >= max(self.supporting, 1):
            return "fails"
        if self.against or self.supporting <= self.within_noise:
            return "in part" if self.supporting else "not shown"
        return "holds"


def claims(data: str) -> Iterator[tuple[str, list[Comparison]]]:
    """Each claim, and the comparisons that it makes on this data set."""

    def cell(name: str, protocol: str = "latest") -> Cell:
        return Cell(data, protocol, RIVALS.get(name, PAPER))

    def main(ahead: Sequence[str], behind: Sequence[str]) -> list[Comparison]:
        return [Comparison([cell(a)], [cell(b)], measure) for a in ahead for b in behind for measure in _AT_5]

    def cold(ahead: str, behind: Sequence[str]) -> list[Comparison]:
        return [
            Comparison([cell(ahead, "cold")], [cell(name, "cold")], "NDCG@5", test)
            for test in ("cold users", "cold items")
            for name in behind
            if (name, test) != ("CVAE", "cold users")
        ]

    def priors(ahead: str, behind: Sequence[str]) -> list[Comparison]:
        one, *others = (Cell(data, "latest", PAPER, PRIORS[name]) for name in (ahead, *behind))
        return [Comparison([one], [other], measure) for other in others for measure in _AT_5]

    is_films = data != "lastfm-2k"
    rivals = [cell(name) for name in _IN_THE_PAPER]
    yield "NVHCF is best in nearly every cell", [Comparison([cell("paper")], rivals, measure) for measure in _AT_5]
    yield "It is ahead of VAE-CF and every hybrid", main(["paper"], ["VAE-CF", "CVAE", "DCF", "aSDAE", "NFM"])
    yield "Most neural models beat PMF", main(["paper", "CVAE", "NeuMF", "VAE-CF"], ["PMF"])
    yield "Cold: NVHCF beats CVAE, DCF, aSDAE and NFM", cold("paper", ["CVAE", "DCF", "aSDAE", "NFM"])
    yield "Cold: NFM beats CVAE, DCF and aSDAE", cold("NFM", ["CVAE", "DCF", "aSDAE"])
    yield "The best D is 100 on MovieLens, 150 on Lastfm", _peaks(DIM, data, [100 if is_films else 150])
    yield "NVHCF leads at every D", _leads(DIM, data)
    yield "The best negative ratio is 6 to 8", _peaks(NEGATIVES, data, [6, 8])
    yield "NVHCF leads at every negative ratio", _leads(NEGATIVES, data)
    yield "Both priors beat one or none", priors("both", ["NVH-n", "NVH-u", "NVH-i"])
    yield (
        "The item prior matters more on MovieLens, the user prior on Lastfm",
        priors("NVH-i", ["NVH-u"]) if is_films else priors("NVH-u", ["NVH-i"]),
    )


def _peaks(sweep: Sweep, data: str, best: Sequence[int]) -> list[Comparison]:
    cells = {value: sweep.cell(data, PAPER, value) for value in sweep.points(data)}
    return [
        Comparison([cells[value] for value in best], [cell], measure)
        for value, cell in cells.items()
        if value not in best
        for measure in sweep.measures
    ]


def _leads(sweep: Sweep, data: str) -> list[Comparison]:
    rivals = [model for model in sweep.models if model.key in _IN_THE_PAPER]
    return [
        Comparison([sweep.cell(data, PAPER, value)], [sweep.cell(data, model, value) for model in rivals], measure)
        for value in sweep.points(data)
        for measure in sweep.measures
    ]
