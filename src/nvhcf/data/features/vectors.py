"""Dense vectors: given in a column, or made from text by a sentence-transformers model."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np
import polars as pl
from xxhash import xxh3_64

from nvhcf.data.features.entries import Entries, Floats, Indices, parts, unit_rows
from nvhcf.errors import InputError

MAX_DIMENSIONS = 48  # longer vectors keep their principal components, so that the matrix stays cheap
_SAMPLE_ROWS = 10_000
_FIRST_SAFE_RELEASE = 6
_INSTALL = "In the clone, run: pip install '.[text]'"


@dataclass(frozen=True)
class Vectors:
    """The direction in which a row's vector lies from the centre of all rows."""

    centre: list[float]
    axes: list[list[float]] | None
    text_model: str | None
    revision: str | None = None  # a digest of the text model's weights; files of format 1 have none

    @classmethod
    def fit(cls, series: pl.Series, text_model: str | None = None) -> tuple[Self, list[Entries]]:
        found = [_vectors(part, text_model) for part in parts(series)]
        sample = _sample(np.concatenate([vectors for _, vectors in found if len(vectors)] or [np.zeros((1, 1))]))
        centre = np.median(sample, axis=0)
        axes = _principal_axes(sample - centre).tolist() if len(centre) > MAX_DIMENSIONS else None
        fitted = cls(centre.tolist(), axes, text_model, text_model and _revision(text_model))
        return fitted, [fitted._project(rows, vectors) for rows, vectors in found]

    @property
    def width(self) -> int:
        return len(self.centre if self.axes is None else self.axes)

    def labels(self) -> list[str]:
        return [f"#{number + 1}" for number in range(self.width)]

    def load_text_model(self) -> None:
        """Other weights under the same name would put new texts in the wrong places, without any error."""
        if self.text_model and (found := _revision(self.text_model)) != (self.revision or found):
            raise InputError(
                f"text_model {self.text_model!r} has other weights here ({found}) than at the fit ({self.revision}). "
                "Put that revision back, or train again."
            )

    def encode(self, series: pl.Series) -> Entries:
        if series.count():
            self.load_text_model()
        return self._project(*_vectors(series, self.text_model))

    def _project(self, rows: Indices, vectors: Floats) -> Entries:
        centre, axes = self._arrays
        offsets = vectors.reshape(len(rows), len(centre)) - centre
        if axes is not None:
            offsets = offsets @ axes
        at, columns = offsets.nonzero()
        return unit_rows(rows[at], columns, offsets[at, columns])

    @cached_property
    def _arrays(self) -> tuple[Floats, Floats | None]:
        return np.array(self.centre), None if self.axes is None else np.reshape(self.axes, (-1, len(self.centre))).T


def _vectors(series: pl.Series, text_model: str | None) -> tuple[Indices, Floats]:
    """The rows that have a whole, finite vector, and those vectors."""
    rows = series.is_not_null().to_numpy().nonzero()[0]
    if not len(rows):
        return rows, np.empty((0, 0))
    present = series.drop_nulls()
    if text_model is None:
        vectors = present.to_numpy()
    else:
        distinct, positions = np.unique(present.to_numpy(), return_inverse=True)
        model = _load(text_model)
        vectors = model.encode(distinct.tolist(), normalize_embeddings=True, show_progress_bar=False)[positions]
    finite = np.isfinite(vectors).all(axis=1)
    return rows[finite], vectors[finite]


def _sample(vectors: Floats) -> Floats:
    """Evenly spaced rows, in an order that does not depend on the table's."""
    as_bytes = np.ascontiguousarray(vectors).view(f"V{vectors[0].nbytes}").ravel()
    return vectors[as_bytes.argsort()[:: 1 + len(vectors) // _SAMPLE_ROWS]].astype(np.float64)


def _principal_axes(offsets: Floats) -> Floats:
    directions = offsets / np.linalg.norm(offsets, axis=1, keepdims=True).clip(1e-30)  # outliers get no more say
    variances, axes = np.linalg.eigh(directions.T @ directions)
    axes = axes.T[variances > 1e-9 * variances[-1]][::-1][:MAX_DIMENSIONS]
    signs = np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])
    return np.asarray((axes * signs[:, None]).round(6))


@lru_cache(maxsize=2)
def _revision(text_model: str) -> str:
    """Of the weights themselves, as a folder has no commit."""
    digest = xxh3_64()
    for weights in _load(text_model).parameters():
        digest.update(weights.detach().float().contiguous().numpy())
    return digest.hexdigest()


@lru_cache(maxsize=2)
def _load(text_model: str) -> Any:
    try:
        from sentence_transformers import SentenceTransformer, __version__
    except ImportError as error:
        raise InputError(f"text_model {text_model!r} needs an extra. {_INSTALL}") from error
    if int(__version__.partition(".")[0]) < _FIRST_SAFE_RELEASE:
        raise InputError(f"sentence-transformers {__version__} would run code from a model's folder. {_INSTALL}")
    try:
        return SentenceTransformer(text_model, device="cpu", trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Could not load text_model {text_model!r}. Give the name or folder of a sentence-transformers model. "
            f"({error})"
        ) from error
