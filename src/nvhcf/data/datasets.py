"""Public research data sets: fetched from their publishers once, checked by row counts, and read as tidy tables."""

import os
import shutil
import tempfile
import urllib.request
import warnings
import zipfile
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from http.client import HTTPException
from io import BytesIO
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import polars as pl

from nvhcf.data.files.tables import Tables, read_table
from nvhcf.errors import DataWarning, InputError, NVHCFError

MAX_DOWNLOAD_BYTES = 64 << 20
MAX_UNPACKED_BYTES = 256 << 20
_TIMEOUT_SECONDS = 30


class File(NamedTuple):
    """One of a publisher's files."""

    rows: int  # as its README states
    names: list[str] | None = None  # for a file without a header


@dataclass(frozen=True)
class Source:
    """Where a data set is published, on which terms, and how its files become tables."""

    description: str
    url: str
    terms: str
    files: Mapping[str, File]
    tidy: Callable[..., Tables]  # takes one frame for each of `files`, in order
    may_change: bool = False  # the publisher replaces it from time to time


def load_dataset(name: str, folder: str | Path | None = None, *, cache: str | Path | None = None) -> Tables:
    """Read the data set from a `folder` of its publisher's files, or else from the cache, downloading it once."""
    source = find_source(name)
    if folder is not None:
        return _read(source, Path(folder))
    cached = Path(cache or default_cache()) / name
    return _read(source, cached) if cached.is_dir() else _fetch(source, cached)


def find_source(name: str) -> Source:
    if name not in SOURCES:
        raise InputError(f"There is no data set named {name!r}. Choose one of {', '.join(SOURCES)}.")
    return SOURCES[name]


def default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "nvhcf"


def _read(source: Source, folder: Path) -> Tables:
    remedy = f"Put the files of {source.url} there as published, or delete a cached copy to download it again."
    if missing := [name for name in source.files if not (folder / name).is_file()]:
        raise InputError(f"{folder} has no {', '.join(missing)}. {remedy}")
    frames = []
    for name, file in source.files.items():
        frames.append(frame := read_table(folder / name, names=file.names))
        if len(frame) != file.rows:
            mismatch = f"{folder / name} has {len(frame):,} rows where its publisher states {file.rows:,}."
            if not source.may_change:
                raise InputError(f"{mismatch} {remedy}")
            warnings.warn(f"{mismatch} It may be another release.", DataWarning, stacklevel=3)
    try:
        return source.tidy(*frames)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{folder} is not laid out as published: {str(error).splitlines()[0]}. {remedy}") from error


def _fetch(source: Source, cached: Path) -> Tables:
    """Download and check beside `cached`, then rename: the cache holds a whole data set or nothing."""
    try:
        cached.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cached.parent, prefix=".download-") as scratch:
            staged = Path(scratch, cached.name)
            _unpack(_download(source.url), source, staged)
            tables = _read(source, staged)
            try:
                staged.rename(cached)
            except OSError:
                if not cached.is_dir():  # otherwise another process has just done the same work
                    raise
    except (OSError, HTTPException, zipfile.BadZipFile, zlib.error, InputError) as error:
        raise NVHCFError(
            f"Could not fetch {source.url} into {cached.parent}: {error}\n"
            "Try again, or download and unpack it yourself and name the folder (--from FOLDER)."
        ) from error
    return tables


def _download(url: str) -> BytesIO:
    with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
        content = response.read(MAX_DOWNLOAD_BYTES + 1)
    if len(content) > MAX_DOWNLOAD_BYTES:
        raise InputError(f"the download is over the limit of {MAX_DOWNLOAD_BYTES:,} bytes.")
    return BytesIO(content)


def _unpack(content: BytesIO, source: Source, folder: Path) -> None:
    """Write the wanted files and the README under their bare names, so that no member chooses where it lands."""
    folder.mkdir()
    with zipfile.ZipFile(content) as archive:
        # zipfile never yields more than a member's stated size.
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(f"the archive unpacks to more than the limit of {MAX_UNPACKED_BYTES:,} bytes.")
        for member in archive.infolist():
            name = PurePosixPath(member.filename).name
            if name in source.files or name.lower() in ("readme", "readme.txt"):
                with archive.open(member) as packed, (folder / name).open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked)


def _integers(**columns: str) -> list[pl.Expr]:
    return [pl.col(published).cast(pl.Int64).alias(tidy) for tidy, published in columns.items()]


def _gather(table: pl.DataFrame, key: str, **lists: str) -> pl.DataFrame:
    """One row a key, with the sorted distinct values of each named column."""
    return table.group_by(key).agg(**{name: pl.col(column).unique().sort() for name, column in lists.items()})


def _left_join(table: pl.DataFrame, other: pl.DataFrame, key: str) -> pl.DataFrame:
    return table.join(other, on=key, how="left", maintain_order="left")


def _ratings(ratings: pl.DataFrame) -> pl.DataFrame:
    return ratings.select(
        *_integers(user_id="userId", item_id="movieId"),
        pl.col("rating").cast(pl.Float64),
        timestamp=pl.from_epoch(pl.col("timestamp").cast(pl.Int64)),
    )


def _viewers(users: pl.DataFrame) -> pl.DataFrame:
    return users.select(*_integers(user_id="userId"), "gender", *_integers(age="age"), "occupation", "zip")


def _films(movies: pl.DataFrame, genres: pl.Expr) -> pl.DataFrame:
    year = pl.col("title").str.extract(r".*\((\d{4})\)").cast(pl.Int64)
    return movies.select(*_integers(item_id="movieId"), "title", year=year, genres=genres)


def _tidy_ml_100k(ratings: pl.DataFrame, users: pl.DataFrame, movies: pl.DataFrame) -> Tables:
    flagged = [pl.when(pl.col(genre) == "1").then(pl.lit(genre)) for genre in _ML_100K_GENRES]
    return Tables(_ratings(ratings), _viewers(users), _films(movies, pl.concat_list(flagged).list.drop_nulls()))


def _tidy_ml_1m(ratings: pl.DataFrame, users: pl.DataFrame, movies: pl.DataFrame) -> Tables:
    # Bare codes would be taken for quantities.
    users = users.with_columns(occupation="code " + pl.col("occupation"))
    return Tables(_ratings(ratings), _viewers(users), _films(movies, pl.col("genres").str.split("|")))


def _tidy_ml_latest(ratings: pl.DataFrame, movies: pl.DataFrame, tags: pl.DataFrame) -> Tables:
    films = _films(movies, pl.col("genres").replace("(no genres listed)", None).str.split("|"))
    tags = _gather(tags.select(*_integers(item_id="movieId"), "tag"), "item_id", tags="tag")
    return Tables(_ratings(ratings), None, _left_join(films, tags, "item_id"))


def _tidy_lastfm(
    plays: pl.DataFrame, friends: pl.DataFrame, artists: pl.DataFrame, tags: pl.DataFrame, taggings: pl.DataFrame
) -> Tables:
    taggings = taggings.join(tags, on="tagID").select(*_integers(item_id="artistID"), "tagValue")
    artists = artists.select(*_integers(item_id="id"), "name")
    friends = friends.select(*_integers(user_id="userID"), "friendID")
    return Tables(
        plays.select(_integers(user_id="userID", item_id="artistID", weight="weight")),
        _gather(friends, "user_id", friends="friendID").sort("user_id"),
        _left_join(artists, _gather(taggings, "item_id", tags="tagValue"), "item_id"),
    )


_RATING_COLUMNS = ["userId", "movieId", "rating", "timestamp"]
_ML_100K_GENRES = [
    *("unknown", "Action", "Adventure", "Animation", "Children's", "Comedy", "Crime", "Documentary", "Drama"),
    *("Fantasy", "Film-Noir", "Horror", "Musical", "Mystery", "Romance", "Sci-Fi", "Thriller", "War", "Western"),
]
_GROUPLENS = "https://files.grouplens.org/datasets"
_MOVIELENS_TERMS = (
    "For research only: commercial use needs the permission of GroupLens, University of Minnesota. Imply no "
    "endorsement by them. {} Cite Harper and Konstan (2015), The MovieLens Datasets: History and Context."
)

SOURCES = {
    "ml-100k": Source(
        "100,000 film ratings; demographics, titles and genres",
        f"{_GROUPLENS}/movielens/ml-100k.zip",
        _MOVIELENS_TERMS.format("Do not redistribute it."),
        {
            "u.data": File(100_000, _RATING_COLUMNS),
            "u.user": File(943, ["userId", "age", "gender", "occupation", "zip"]),
            "u.item": File(1682, ["movieId", "title", "released", "video_released", "url", *_ML_100K_GENRES]),
        },
        _tidy_ml_100k,
    ),
    "ml-1m": Source(
        "1,000,209 film ratings; demographics, titles and genres",
        f"{_GROUPLENS}/movielens/ml-1m.zip",
        _MOVIELENS_TERMS.format("Do not redistribute it."),
        {
            "ratings.dat": File(1_000_209, _RATING_COLUMNS),
            "users.dat": File(6040, ["userId", "gender", "age", "occupation", "zip"]),
            "movies.dat": File(3883, ["movieId", "title", "genres"]),  # counted: the README says "about 3,900"
        },
        _tidy_ml_1m,
    ),
    "ml-latest-small": Source(
        "100,836 film ratings; titles, genres and tags",
        f"{_GROUPLENS}/movielens/ml-latest-small.zip",
        _MOVIELENS_TERMS.format("Redistribute it only on these same terms."),
        {"ratings.csv": File(100_836), "movies.csv": File(9742), "tags.csv": File(3683)},
        _tidy_ml_latest,
        may_change=True,
    ),
    "lastfm-2k": Source(
        "92,834 play counts of artists; friends, names and tags",
        f"{_GROUPLENS}/hetrec2011/hetrec2011-lastfm-2k.zip",
        "For non-commercial use only; ask Last.fm about any other. Cite Last.fm (http://www.lastfm.com). The data "
        "set is from HetRec 2011 (Cantador, Brusilovsky and Kuflik).",
        {
            "user_artists.dat": File(92_834),
            "user_friends.dat": File(25_434),
            "artists.dat": File(17_632),
            "tags.dat": File(11_946),
            "user_taggedartists.dat": File(186_479),
        },
        _tidy_lastfm,
    ),
}
