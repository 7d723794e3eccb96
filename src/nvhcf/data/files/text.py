"""Bytes to text."""

import re
from itertools import islice

from nvhcf.data.settings import option
from nvhcf.errors import InputError

NOT_TEXT = f"It is not text in Unicode or Windows-1252; {option('encoding')} names another encoding"
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]  # the first that fits is right
_SAMPLED_RUNS = 10_000


def decode(data: bytes, encoding: str | None = None) -> tuple[str, str]:
    """The text, and the name of its encoding."""
    try:
        text, encoding = (data.decode(encoding), encoding) if encoding else _detected(data)
    except (LookupError, UnicodeError) as error:
        raise InputError(f"It cannot be read as {encoding}: {error}. Correct {option('encoding')}.") from error
    # Files that were joined end to end have a byte-order mark before each header.
    return text.removeprefix("\ufeff").replace("\n\ufeff", "\n"), encoding


def _detected(data: bytes) -> tuple[str, str]:
    from charset_normalizer import from_bytes

    # Its own ranking would take much short UTF-8 for Windows-1252, so it only says which encodings fit.
    fitting = from_bytes(data, cp_isolation=_ENCODINGS, threshold=1e9, preemptive_behaviour=False)
    if not fitting:
        raise InputError(f"{NOT_TEXT}.")
    first = min(fitting, key=lambda reading: _ENCODINGS.index(reading.encoding))
    if first.encoding == "cp1252":
        # Western words have an accent here and there. Whole words of such bytes are of another script.
        runs = [match[0] for match in islice(re.finditer(rb"[\x80-\xff]+", data), _SAMPLED_RUNS)]
        if 2 * sum(len(run) for run in runs if len(run) > 2 and len(set(run)) > 2) > sum(map(len, runs)):
            guess = from_bytes(b" ".join(runs)).best()
            raise InputError(NOT_TEXT + (f", perhaps {guess.encoding}." if guess else "."))
    return str(first), first.encoding
