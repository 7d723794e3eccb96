"""Text in any script to words. A whole column is handled as one array of code points."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from nvhcf.data.features.entries import Indices

# Thai, Lao, Myanmar, Khmer, kana and Han put no spaces between words; Hangul joins particles to them.
UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af]"
)

_UNKNOWN, _GAP, _LETTER, _UNSPACED_LETTER = range(4)
_KINDS = np.zeros(0x110000, np.uint8)  # by code point, filled in as they are met
_SPACE = np.uint32(ord(" "))


def fold(texts: Iterable[str]) -> Iterator[str]:
    """One form for every letter, whatever its case, width or way of being composed."""
    return map(str.casefold, map(partial(unicodedata.normalize, "NFKC"), texts))


def spaced_words(series: pl.Series) -> tuple[str, Indices]:
    """All the words of a column, folded and with only spaces between them, and the row of each.

    Unspaced scripts give their letters and their pairs of letters.
    """
    texts = list(fold((series.fill_null("") if series.has_nulls() else series).to_list()))
    bounds = (np.array([-1, *map(len, texts)]) + 1).cumsum()
    codes = np.frombuffer(f" {' '.join(texts)} ".encode("utf-32-le"), np.uint32)
    kinds = _kinds(codes)
    letter = kinds == _LETTER
    words = _decode(np.maximum(codes * letter, _SPACE))
    starts = [(letter[1:] > letter[:-1]).nonzero()[0]]
    if len(at := (kinds == _UNSPACED_LETTER).nonzero()[0]):
        paired = at[kinds[at + 1] == _UNSPACED_LETTER]
        words += _decode(np.column_stack([codes[at], np.full(len(at), _SPACE)]))
        words += _decode(np.column_stack([codes[paired], codes[paired + 1], np.full(len(paired), _SPACE)]))
        starts += [at, paired]
    sizes = [np.diff(positions.searchsorted(bounds)) for positions in starts]
    return words, np.concatenate([np.arange(len(texts)).repeat(size) for size in sizes])


def _decode(codes: NDArray[np.uint32]) -> str:
    return str(codes.ravel().data, "utf-32-le")


def _kinds(codes: NDArray[np.uint32]) -> NDArray[np.uint8]:
    kinds = _KINDS.take(codes)
    if kinds.all():
        return kinds
    for code in np.bincount(codes[kinds == _UNKNOWN]).nonzero()[0]:
        # Marks count as letters: Indic scripts write their vowels with them.
        is_letter = unicodedata.category(chr(code))[0] in "LMN"
        _KINDS[code] = (_UNSPACED_LETTER if UNSPACED.match(chr(code)) else _LETTER) if is_letter else _GAP
    return _KINDS.take(codes)
