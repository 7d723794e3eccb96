"""Which type a column has. A typed column and its text in a CSV file get the same answer, in any row order."""

import re
from dataclasses import dataclass, replace
from functools import cached_property

import polars as pl

from nvhcf.data.columns import words
from nvhcf.data.features.reading import BRACKETED, Reader, ValueType, as_labels, as_numbers, as_tags
from nvhcf.data.features.terms import label_keys
from nvhcf.data.features.words import UNSPACED
from nvhcf.data.values import FLAG_WORDS, is_day_first, is_missing, unread, uses_decimal_comma

_SAMPLE = 200  # distinct values looked at before a whole column is parsed
_NEARLY_ALL = 0.9
_FEW_VALUES = 32
_SEPARATORS = "|;,>\u3001\uff0c"
_PLAIN_FLAGS = {"true", "false", "yes", "no"}

# Matched against the name in lower case, with single spaces between its words.
_CODE_NAME = re.compile(
    r"\b(zip|zipcode|postcode|postal|plz|sku|ean|upc|gtin|isbn|barcode|phone|unnamed)\b|\b(id|code)s?$|^(index|)$"
)
_KINDS = (
    "category|subcategory|brand|manufacturer|vendor|supplier|seller|department|aisle|section|group|type|class|genre|"
    "colou?r|store|shop|region|country|city|state|occupation|segment|cluster|channel|author|artist|publisher|parent"
)
_KIND_NAME = re.compile(rf"\b(({_KINDS})(id|code)?( ?\d)?|\w+ (no|nr|key))$")  # whole numbers under these are codes
_PATH_NAME = re.compile(r"categor|\b(path|taxonomy|breadcrumbs?|type)\b")
_TEXT_NAME = re.compile(r"\b(title|description|summary|text)$|^((product|item) )?name$")
_TAGS_NAME = re.compile(r"\b(tags|genres|keywords|labels|categories|interests)$")
_TIME_NAME = re.compile(r"\b(timestamp|time|date|at)$")
_LINK = r"(?i)^(\w+://|www\.)|^\S+@\S+\.\w+$|^\S+\.(jpe?g|png|gif|webp|svg|html?|pdf)$"
_CODE = r"^[!-~]*[0-9][!-~]*$|^[A-Z]+$"


@dataclass(frozen=True)
class Detector:
    """Looks at one column of a table."""

    series: pl.Series
    decimal_comma: bool | None
    day_first: bool | None

    def detect(self) -> tuple[Reader, str | None]:
        """How to read the column, and the reason not to learn from it, if there is one."""
        dtype = self.series.dtype
        if isinstance(dtype, pl.List | pl.Array):
            if dtype.inner.is_temporal() or (_TIME_NAME.search(self._name) and self._lists_times()):
                return self.reader("tags"), "it holds several times a row"
            return self._vector() or self._paragraphs() or self.reader("tags"), None
        if dtype == pl.Duration:
            return self.reader("number"), None
        if dtype in (pl.Date, pl.Datetime):
            return self.reader("date"), None
        if not len(self._values):
            return Reader("category"), None
        reader = self._flag() or self._measure("number") or self._measure("date") or self._vector() or self._tags()
        if reader:
            return reader, None
        if self._nearly_unique and self._share(_LINK) >= _NEARLY_ALL:
            return Reader("category"), "each row has its own link"
        if self._nearly_unique and (_CODE_NAME.search(self._name) or self._share(_CODE) >= _NEARLY_ALL):
            return Reader("category"), "each row has its own code"
        return Reader("category" if self._is_category() else "text"), None

    def reader(self, type: ValueType) -> Reader:
        """How to read the column as `type`."""
        is_text = self.series.dtype == pl.String
        if type == "number":
            found = uses_decimal_comma(self.series) if is_text and self.decimal_comma is None else self.decimal_comma
            return Reader(type, decimal_comma=found)
        if type == "date":
            found = is_day_first(self.series) if is_text and self.day_first is None else self.day_first
            return Reader(type, day_first=found)
        if type == "vector":
            lengths = as_numbers(self.series).list.len()
            return Reader(type, length=max(lengths.filter(lengths > 0).mode(), default=1))
        if type == "text":
            return Reader(type, has_paragraphs=self.series.dtype == pl.List)
        if type != "tags":
            return Reader(type)
        if self.series.dtype.is_nested() or self._share(BRACKETED) >= _NEARLY_ALL:
            # Later rows may come as delimited text; what no tag contains can divide them.
            tags = (
                (self.series if self.series.dtype.is_nested() else as_tags(self.series, "")).explode().cast(pl.String)
            )
            return Reader(type, "".join(mark for mark in "|;," if not tags.str.contains(mark, literal=True).any()))
        return Reader(type, self._separator or "|")

    def _flag(self) -> Reader | None:
        if len(self._distinct) > _FEW_VALUES:
            return None
        answers = set(self._distinct.filter(~is_missing(self._distinct)).str.to_lowercase())
        # One value alone, such as "F" or 1, is no sign of a flag.
        is_clear = len(set(map(FLAG_WORDS.get, answers))) == 2 or answers & _PLAIN_FLAGS
        return Reader("flag") if is_clear and answers <= FLAG_WORDS.keys() else None

    def _measure(self, type: ValueType) -> Reader | None:
        if self._share(r"\d\D+\d" if type == "date" else r"\d") < 0.5:
            return None
        if type == "number" and (_CODE_NAME.search(self._name) or self._values.str.contains(r"^0[0-9]+$").any()):
            return None
        if self._is_numbered_kind:
            return None
        if self.series.dtype.is_numeric():
            return Reader(type) if type == "number" else None
        # Whichever way the unclear spellings are read, they parse; the real reading comes below.
        glance = Reader(type, decimal_comma=False, day_first=is_day_first(self._sample) or False)
        if glance.parse(self._sample).count() < len(self._sample) / 2:
            return None
        reader = self.reader(type)
        parsed = reader.parse(self.series)
        strays = int(unread(self.series, parsed).sum())
        if not strays:
            return reader
        # Sizes such as 38, 40 and XL lose nothing as categories.
        mostly_read = parsed.count() >= _NEARLY_ALL * (parsed.count() + strays)
        return replace(reader, lenient=True) if mostly_read and not self._repeats_few_values else None

    def _vector(self) -> Reader | None:
        if self.series.dtype == pl.String and self._share(r"^[\d\s,;|.eE+\-\[\](){}]+$") < _NEARLY_ALL:
            return None
        if not (self.series.dtype.is_nested() or self.series.dtype == pl.String):
            return None
        lengths = (lists := as_numbers(self.series)).list.len()
        lists = lists.filter(lengths > 0)
        items = lists.explode()
        if not len(lists) or items.count() < _NEARLY_ALL * len(items):
            return None
        reader = self.reader("vector")
        if reader.length < 2 or (lengths == reader.length).sum() < _NEARLY_ALL * len(lists):
            return None
        # Whole numbers that no row repeats are ids, such as a user's five friends.
        are_ids = ((items >= 0) & (items == items.floor())).all() and (lists.list.n_unique() == lists.list.len()).all()
        return None if are_ids else reader

    def _tags(self) -> Reader | None:
        if self._share(BRACKETED) >= _NEARLY_ALL:
            return self._paragraphs() or self.reader("tags")
        if path := self._path():
            return path
        if not self._separator or self._share(_LINK) >= 0.5 or _TEXT_NAME.search(self._name):
            return None
        reader = self.reader("tags")
        if _TAGS_NAME.search(self._name):
            return reader
        if _mean_words(as_tags(self._sample, self._separator).explode()) > 4:
            return None
        if self._separator == "|" and self._share(r"\S\|\S") > self._share(r" \| "):
            return reader
        lists = as_tags(self._values, self._separator)
        divided = lists.list.len() > 1
        # In "Blue shirt, large" the first piece is the row's own name; in "Matrix, The" it is nobody else's value.
        firsts = lists.filter(divided).list.first()
        known_alone = firsts.is_in(self._distinct.implode()).sum() >= 0.15 * len(firsts)
        shared = divided.sum() >= 0.3 * len(lists) and firsts.n_unique() <= 0.8 * len(firsts)
        # "Acme, Inc." is one value however often it occurs, as its pieces join up in no other way.
        pieces = as_tags(self._distinct, self._separator).explode()
        return reader if known_alone or (shared and pieces.n_unique() <= 0.8 * len(pieces)) else None

    def _paragraphs(self) -> Reader | None:
        pieces = as_tags(self.series.drop_nulls(), "").explode().drop_nulls().unique()
        longest = 2 if _TEXT_NAME.search(self._name) else 5
        return Reader("text", has_paragraphs=True) if _mean_words(pieces) > longest else None

    def _path(self) -> Reader | None:
        """Such as `Home/Garden` or `Home > Garden, Sale`, in which many paths begin alike."""
        if not _PATH_NAME.search(self._name) or self._share(_LINK) >= 0.5:
            return None
        for mark in ">/.":
            roots = self._distinct.str.split(mark).list.first().str.strip_chars()
            if self._share(re.escape(mark)) < 0.5 or roots.n_unique() > 0.8 * len(roots):
                continue
            if mark != ">":
                return Reader("tags", mark + "|", is_path=True)
            # A comma divides paths if a path's beginning follows it, and is else a part of a name.
            after_commas = self._distinct.str.extract(r",\s*([^>,]*[^>,\s])").drop_nulls()
            return Reader("tags", ">|;" + "," * bool(after_commas.is_in(roots.implode()).any()))
        return None

    def _lists_times(self) -> bool:
        return as_tags(self.series, "").explode().str.contains(r"\d{4}").all()

    def _is_category(self) -> bool:
        length = _mean_words(self._sample)
        if _CODE_NAME.search(self._name) or self._is_numbered_kind or (length <= 1.1 and not self._nearly_unique):
            return True
        if _TEXT_NAME.search(self._name):
            return False
        if length > 3:
            return length <= 8 and self._repeats_few_values
        labels = pl.Series(list(label_keys(self._values.to_list())))
        return labels.is_duplicated().sum() >= len(labels) / 2

    def _share(self, pattern: str) -> float:
        """The share of the distinct values that match."""
        return int(self._sample.str.contains(pattern).sum()) / max(len(self._sample), 1)

    @cached_property
    def _is_numbered_kind(self) -> bool:
        return bool(_KIND_NAME.search(self._name)) and self._share(r"^-?\d+$") == 1

    @property
    def _nearly_unique(self) -> bool:
        return len(self._distinct) > max(_NEARLY_ALL * len(self._values), 4)

    @property
    def _repeats_few_values(self) -> bool:
        return len(self._distinct) <= min(_FEW_VALUES, len(self._values) / 2)

    @cached_property
    def _separator(self) -> str | None:
        """The first mark, from the most to the least deliberate, that more than a stray value has."""
        marks = (mark for mark in _SEPARATORS if self._share(re.escape(mark)) >= 0.02)
        return next(marks, None)

    @cached_property
    def _name(self) -> str:
        return words(self.series.name)

    @cached_property
    def _values(self) -> pl.Series:
        return as_labels(self.series).drop_nulls()

    @cached_property
    def _distinct(self) -> pl.Series:
        return self._values.unique()

    @cached_property
    def _sample(self) -> pl.Series:
        sample = self._distinct.sort().gather_every(1 + len(self._distinct) // _SAMPLE)
        return sample.filter(~is_missing(sample))


def _mean_words(values: pl.Series) -> float:
    """Two and a half letters of an unspaced script count as a word."""
    lengths = values.str.count_matches(r"\S+") + 0.4 * values.str.count_matches(UNSPACED.pattern)
    return float(lengths.sum()) / max(values.count(), 1)
