"""Neural Variational Hybrid Collaborative Filtering."""

from importlib import import_module
from typing import TYPE_CHECKING

from nvhcf.data import forks as _forks  # noqa: F401 (it has to be watching before the process forks)
from nvhcf.errors import DataWarning, InputError, ModelFileError, NotFittedError, NVHCFError

if TYPE_CHECKING:
    from nvhcf.evaluation import evaluate, tune
    from nvhcf.runtime.placements import Placements
    from nvhcf.runtime.recommender import NVHCF
    from nvhcf.settings import Settings

__all__ = [
    "NVHCF",
    "DataWarning",
    "InputError",
    "ModelFileError",
    "NVHCFError",
    "NotFittedError",
    "Placements",
    "Settings",
    "evaluate",
    "tune",
]

# Imported at first use, so that `nvhcf --help` does not wait for the numerical libraries.
_LAZY = {
    "NVHCF": "nvhcf.runtime.recommender",
    "Placements": "nvhcf.runtime.placements",
    "Settings": "nvhcf.settings",
    "evaluate": "nvhcf.evaluation",
    "tune": "nvhcf.evaluation",
}


def __getattr__(name: str) -> object:
    if name not in _LAZY:
        raise AttributeError(f"module 'nvhcf' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)
