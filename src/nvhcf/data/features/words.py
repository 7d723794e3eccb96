"""Text in any script to words. A whole column is handled as one array of code points."""

import re
import unicodedata
from functools import partial

import numpy as np
from numpy.typing import NDArray

from nvhcf.data.features.entries import Indices

# Thai, Lao, Myanmar, Khmer, kana and Han put no spaces between words; Hangul joins particles to them.
UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af]"
)

_UNKNOWN, _GAP, _LETTER, _UNSPACED_LETTER = range(4)
_KINDS = np.zeros(0x110000, np.uint8)  # by code point, filled in as they are met
_SPACE = np.uint32(ord(" "))

normalise = partial(unicodedata.normalize, "NFKC")


def split_words(texts: list[str]) -> tuple[list[str], Indices]:
    """Every word in lower case, and the row of each. Unspaced scripts give their letters and pairs of letters."""
    texts = list(map(str.casefold, map(normalise, texts)))
    ends = (np.fromiter(map(len, texts), np.int64, len(texts)) + 1).cumsum()
    codes = np.frombuffer(f" {' '.join(texts)} ".encode("utf-32-le"), np.uint32)
    kinds = _kinds(codes)
    letter = kinds == _LETTER
    words = _split(np.where(letter, codes, _SPACE))
    starts = (letter[1:] > letter[:-1]).nonzero()[0]
    if len(at := (kinds == _UNSPACED_LETTER).nonzero()[0]):
        paired = at[kinds[at + 1] == _UNSPACED_LETTER]
        words += _split(np.column_stack([codes[at], np.full(len(at), _SPACE)]))
        words += _split(np.column_stack([codes[paired], codes[paired + 1], np.full(len(paired), _SPACE)]))
        starts = np.concatenate([starts, at, paired])
    return words, ends.searchsorted(starts, side="right")


def _split(codes: NDArray[np.uint32]) -> list[str]:
    return str(codes.data, "utf-32-le").split()


def _kinds(codes: NDArray[np.uint32]) -> NDArray[np.uint8]:
    kinds = _KINDS.take(codes)
    if kinds.all():
        return kinds
    for code in np.bincount(codes[kinds == _UNKNOWN]).nonzero()[0]:
        # Marks count as letters: Indic scripts write their vowels with them.
        is_letter = unicodedata.category(chr(code))[0] in "LMN"
        _KINDS[code] = (_UNSPACED_LETTER if UNSPACED.match(chr(code)) else _LETTER) if is_letter else _GAP
    return _KINDS.take(codes)
