"""Finding rows by typed words, whatever their letter case and accents.

The words become patterns that match every spelling, so a search scans the stored text and keeps no index.
"""

import string
import unicodedata
from collections import defaultdict
from functools import cache

import polars as pl

_LATIN_GREEK_CYRILLIC = frozenset(filter(str.isalpha, map(chr, [*range(0xC0, 0x530), *range(0x1E00, 0x2000)])))
_STROKED = {"ø": "o", "ł": "l", "đ": "d", "\u0131": "i"}  # Unicode does not decompose these
_ACCENTS = "[\u0300-\u036f]*"
_GAP = "[\\s[:punct:]\u2010-\u201f]"
_ARTICLE = "(?:the|an?)"


class Words:
    """What somebody typed into a search box."""

    def __init__(self, typed: str) -> None:
        words = unicodedata.normalize("NFC", typed).lower().split()
        self._patterns = [_any_spelling(word.strip(string.punctuation) or word) for word in words]

    def occur_in(self, *columns: pl.Expr) -> pl.Expr:
        """Whether each word is somewhere in one of the columns."""
        found = [pl.any_horizontal(_has(column, word) for column in columns) for word in self._patterns]
        return pl.all_horizontal(pl.lit(True), *found)

    def distance_to(self, name: pl.Expr) -> pl.Expr:
        """0 for the whole name, 1 for whole words of it, 2 for their beginnings, 3 for other parts, and else 4."""
        phrase = f"{_GAP}+".join(self._patterns)
        # Catalogues write "The Matrix" as "Matrix, The (1999)".
        whole_name = rf"^(?:{_ARTICLE} )?{phrase}(?:, {_ARTICLE})?{_GAP}*(?:\(.*)?$"
        whole_words = [_has(name, f"(?:^|{_GAP}){word}(?:$|{_GAP})") for word in self._patterns]
        beginnings = [_has(name, f"(?:^|{_GAP}){word}") for word in self._patterns]
        return (
            pl.when(_has(name, whole_name))
            .then(0)
            .when(pl.lit(True), *whole_words)
            .then(1)
            .when(pl.lit(True), *beginnings)
            .then(2)
            .when(self.occur_in(name))
            .then(3)
            .otherwise(4)
        )


def _has(column: pl.Expr, pattern: str) -> pl.Expr:
    return column.str.contains(f"(?i){pattern}").fill_null(False)


def _any_spelling(word: str) -> str:
    variants = _accented_letters()
    letters = map(_without_accent, word)
    return "".join(
        f"[{letter}{variants[letter]}]{_ACCENTS}" if letter in variants else pl.escape_regex(letter)
        for letter in letters
    )


def _without_accent(letter: str) -> str:
    if letter not in _LATIN_GREEK_CYRILLIC:
        return letter
    return _STROKED.get(letter) or unicodedata.normalize("NFD", letter)[0].lower()


@cache
def _accented_letters() -> dict[str, str]:
    """The forms of each plain letter."""
    forms: dict[str, str] = defaultdict(str)
    for letter in sorted(_LATIN_GREEK_CYRILLIC):
        forms[_without_accent(letter)] += letter
    return dict(forms)
