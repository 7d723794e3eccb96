"""The most that one table may hold: far above real use, and low enough to refuse a broken file quickly."""

from nvhcf.errors import InputError

MAX_COLUMNS = 10_000
MAX_FIELD_BYTES = 1_000_000
MAX_ID_BYTES = 2_000
MAX_EVENT_TYPES = 1_000
MAX_IRREGULAR_BYTES = 2**31  # such a file is parsed as one string, and polars has a limit for those
MAX_EXPANSION = 100
FREE_EXPANSION_BYTES = 256 * 2**20


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"It has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. Put tags or a vector into one column."
        )


def check_expansion(packed: int, unpacked: int) -> None:
    if unpacked > max(FREE_EXPANSION_BYTES, MAX_EXPANSION * packed):
        raise InputError(
            f"It unpacks to more than {FREE_EXPANSION_BYTES >> 20} MiB and {MAX_EXPANSION} times its size, "
            "which is the limit. If it is sound, unpack it or save it as CSV first."
        )
