"""The models, and the fits that each of the paper's questions needs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from nvhcf.baselines import BASELINES
from nvhcf.data.columns import listed
from nvhcf.errors import InputError
from nvhcf.evaluation.recommender import Recommender
from nvhcf.runtime.recommender import NVHCF

Values = Mapping[str, Any]


@dataclass(frozen=True)
class Model:
    key: str  # as typed after --model
    label: str
    make: Callable[..., Recommender]
    search: Sequence[Values] = ({},)
    timed: bool = False  # whether it is told the timestamps

    def identity(self, values: Values) -> dict[str, Any]:
        """The settings that tell this fit from the model's others, however they were reached."""
        made: Any = self.make(**values)
        if isinstance(made, NVHCF):
            usual = NVHCF(architecture=made.settings.architecture).settings
            return {name: value for name, value in made.settings if value != getattr(usual, name)}
        return {name: value for name, value in asdict(made).items() if name not in ("seed", "threads")}

    def takes(self, setting: str) -> bool:
        if self in OURS:
            return setting == "dim" or self is PAPER
        return hasattr(self.make, setting)


PAPER = Model("paper", "NVHCF.paper()", NVHCF.paper)
OURS = [PAPER, Model("default", "NVHCF()", NVHCF), Model("default", "NVHCF() with timestamps", NVHCF, timed=True)]
RIVALS = {name: Model(name, name, cls, cls.search, name == "RecentPopularity") for name, cls in BASELINES.items()}
MODELS = [*OURS, *RIVALS.values()]
COLD_MODELS = [
    *OURS,
    *(RIVALS[name] for name, cls in BASELINES.items() if cls.cold_users or cls.cold_items or name == "Popularity"),
]
PRIORS = {
    "NVH-n": {"user_prior": False, "item_prior": False},
    "NVH-u": {"item_prior": False},
    "NVH-i": {"user_prior": False},
    "both": {},
}


@dataclass(frozen=True)
class Cell:
    """One fit. Outside validation, `values` are laid over the settings that the model's search chose."""

    data: str
    protocol: str
    model: Model
    values: Values = field(default_factory=dict)


@dataclass(frozen=True)
class Sweep:
    setting: str
    axis: str
    values: Sequence[int]
    quick_values: Sequence[int]
    data: Sequence[str]
    models: Sequence[Model]  # one that lacks the setting is a level line
    measures: Sequence[str]

    def points(self, data: str, quick: bool = False) -> Sequence[int]:
        return (self.quick_values if quick else self.values) if data in self.data else ()

    def cell(self, data: str, model: Model, value: int) -> Cell:
        return Cell(data, "latest", model, {self.setting: value} if model.takes(self.setting) else {})

    def cells(self, data: str, quick: bool) -> list[Cell]:
        return [self.cell(data, model, value) for model in self.models for value in self.points(data, quick)]


DIM = Sweep(
    "dim",
    "D",
    (25, 50, 100, 150, 200),
    (25, 100),
    ("ml-100k", "ml-1m", "lastfm-2k"),
    [model for model in MODELS if "Popularity" not in model.key],
    ("HR@10", "NDCG@10"),
)
NEGATIVES = Sweep(
    "negatives",
    "negatives for each like",
    (2, 4, 6, 8, 10),
    (2, 8),
    ("ml-100k", "lastfm-2k"),
    [PAPER, *(RIVALS[name] for name in ("NeuMF", "NFM", "BPR")), OURS[1]],
    ("HR@5", "NDCG@5"),
)


def search_cells(data: str, model: Model) -> list[Cell]:
    return [Cell(data, "validation", model, values) for values in model.search] if len(model.search) > 1 else []


QUESTIONS: dict[str, Callable[[str, bool], list[Cell]]] = {
    "accuracy": lambda data, _: [Cell(data, "latest", model) for model in MODELS],
    "cold": lambda data, _: [Cell(data, protocol, model) for protocol in ("cold", "strict") for model in COLD_MODELS],
    "priors": lambda data, _: [Cell(data, "latest", model, values) for model in OURS for values in PRIORS.values()],
    "negatives": NEGATIVES.cells,
    "dim": DIM.cells,
}


def plan(
    data: Sequence[str], questions: Sequence[str] = (), models: Sequence[str] = (), quick: bool = False
) -> list[Cell]:
    """The fits for these questions and models, or for all: the main tables first, and a search before its uses."""
    keys = chosen("--model", models, dict.fromkeys(model.key for model in MODELS))
    cells: list[Cell] = []
    for question in chosen("--question", questions, QUESTIONS):
        for name in data:
            wanted = [cell for cell in QUESTIONS[question](name, quick) if cell.model.key in keys]
            searches = [trial for each in wanted for trial in search_cells(name, each.model)]
            for cell in searches + wanted:
                if cell not in cells:
                    cells.append(cell)
    return cells


def chosen(option: str, typed: Sequence[str], names: Iterable[str]) -> list[str]:
    """Those of `names` that were typed, in any case, or else all."""
    known = {name.lower(): name for name in names}
    wanted = [part.strip().lower() for text in typed for part in text.split(",")]
    if unknown := [name for name in wanted if name not in known]:
        raise InputError(f"{option} does not take {listed(unknown)}. Choose among {', '.join(known.values())}.")
    return [name for lower, name in known.items() if lower in wanted or not wanted]
