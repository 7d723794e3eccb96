"""Tables at a URL: in an object store, on a web server, or as a query to a database."""

import re
from pathlib import Path
from urllib.parse import urlsplit

import polars as pl

from nvhcf.data.files.formats import read_bytes
from nvhcf.data.files.frames import any_time_zone, in_utc
from nvhcf.data.files.layout import Hints, Source
from nvhcf.data.files.urls import without_secrets
from nvhcf.errors import InputError

_STORES = ("s3", "s3a", "gs", "gcs", "az", "azure", "abfs", "abfss", "adl", "http", "https", "file")
_TEXT = r"(?i)\.(csv|tsv|txt|dat|jsonl?|ndjson)(\.gz)?$"
_FILE = "\0file"  # no table has a column of this name


def read_url(url: str, hints: Hints) -> list[Source]:
    """The parts of the table. No message and no name holds the URL's password or token."""
    name = without_secrets(url)
    try:
        parts = _read_objects(url, hints) if url.partition(":")[0].lower() in _STORES else [_read_query(url)]
    except (OSError, pl.exceptions.PolarsError, InputError) as error:
        raise InputError(f"{name}: {without_secrets(str(error).partition(chr(10))[0], url):.400}") from None
    for part in parts:
        part.name = without_secrets(part.name or url)
    return parts


def _read_objects(url: str, hints: Hints) -> list[Source]:
    """Parquet, unless the name ends as a text file's does. polars fetches the lines, and they are read as a file's."""
    is_glob = "*" in urlsplit(url).path
    if not re.search(_TEXT, urlsplit(url).path):
        with any_time_zone():
            frame = in_utc(pl.scan_parquet(url, glob=is_glob, hidden_file_prefix=["_", "."]).collect())
        return [Source(frame, "Parquet")]
    lines = pl.scan_lines(url, glob=is_glob, include_file_paths=_FILE).collect()
    if lines.is_empty():
        raise InputError("It is empty, or no file matches it.")
    parts = []
    for (file,), own in lines.partition_by(_FILE, as_dict=True).items():
        parts.append(read_bytes(own["line"].str.join("\n").cast(pl.Binary).item(), hints))
        parts[-1].name = str(file) if is_glob else url
    return parts


def _read_query(url: str) -> Source:
    address, _, query = url.partition("#")
    if not query.strip():
        raise InputError(
            "Add a table or a query after a #, as in sqlite:///shop.db#orders or ...#SELECT * FROM orders."
        )
    import sqlalchemy  # slow to import

    try:
        parsed = sqlalchemy.make_url(re.sub("^postgres://", "postgresql://", address))
        if parsed.get_backend_name() == "sqlite" and not Path(parsed.database or "").is_file():
            raise InputError("There is no such file. Check the path: an absolute one follows four slashes.")
        engine = sqlalchemy.create_engine(parsed, poolclass=sqlalchemy.NullPool)
        statement = sqlalchemy.text(query.replace(":", r"\:") if " " in query.strip() else f"SELECT * FROM {query}")
        with engine.connect() as connection:  # never committed
            return Source(pl.read_database(statement, connection, infer_schema_length=None), "database query")
    except ImportError as error:
        raise InputError(f"Its database driver is not installed: {error}.") from error
    except (sqlalchemy.exc.SQLAlchemyError, ValueError) as error:
        raise InputError(str(getattr(error, "orig", None) or error)) from error
