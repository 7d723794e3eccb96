"""Feature encoding against scikit-learn's TfidfVectorizer, and how its time and memory grow.

Run `python benchmarks/encoding.py`. It exits with status 1 if a target is missed.
"""

import sys
import time
import tracemalloc
from collections.abc import Callable

import numpy as np
import polars as pl
from sklearn.feature_extraction.text import TfidfVectorizer

from nvhcf.data.features.encoder import FeatureEncoder

ITEMS = 100_000
WORDS_AN_ITEM = 60
VOCABULARY = 40_000


def catalogue(items: int) -> pl.DataFrame:
    """Generated products, whose descriptions follow Zipf's law and have capitals, accents and punctuation."""
    rng = np.random.default_rng(0)
    letters = np.array(list("etaoinshrdlucmfwypvbgk" * 20 + "é"))
    words = pl.Series(["".join(rng.choice(letters, size)) for size in rng.integers(2, 11, VOCABULARY)])
    chances = 1 / np.arange(1, VOCABULARY + 1)

    def draw(each: int) -> pl.Series:
        return words.gather(rng.choice(VOCABULARY, items * each, p=chances / chances.sum())).reshape((items, each))

    return pl.DataFrame(
        {
            "description": draw(1).arr.first().str.to_titlecase() + ", " + draw(WORDS_AN_ITEM - 1).arr.join(" ") + ".",
            "brand": words.gather(rng.integers(0, 500, items)),
            "tags": draw(4).arr.to_list(),
            "price": rng.lognormal(3, 1, items).round(2),
            "in_stock": rng.random(items) < 0.9,
        }
    )


def seconds(job: Callable[[], object], repeats: int = 3) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def megabytes(job: Callable[[], object]) -> float:
    """The peak that Python and NumPy allocate; polars' own buffers are not traced."""
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def main() -> int:
    whole = catalogue(ITEMS)
    tenth, one, texts = whole.head(ITEMS // 10), whole.head(1), whole["description"].to_list()
    reference = seconds(lambda: TfidfVectorizer(sublinear_tf=True, min_df=2, dtype=np.float32).fit_transform(texts))
    whole_time, tenth_time = seconds(lambda: FeatureEncoder.fit(whole)), seconds(lambda: FeatureEncoder.fit(tenth))
    whole_peak, tenth_peak = megabytes(lambda: FeatureEncoder.fit(whole)), megabytes(lambda: FeatureEncoder.fit(tenth))
    encoder, _ = FeatureEncoder.fit(whole)
    row_time = seconds(lambda: [encoder.transform(one) for _ in range(1000)])

    print(f"TfidfVectorizer, the text column alone: {reference:.2f} s")
    print(f"FeatureEncoder, five columns, {ITEMS:,} items: {whole_time:.2f} s, {whole_peak:.0f} MB")
    print(f"FeatureEncoder, five columns, {ITEMS // 10:,} items: {tenth_time:.2f} s, {tenth_peak:.0f} MB")
    targets = {
        f"{reference / whole_time:.1f} times as fast (at least 2)": reference >= 2 * whole_time,
        f"time grows {whole_time / tenth_time:.1f}-fold (at most 12)": whole_time <= 12 * tenth_time,
        f"memory grows {whole_peak / tenth_peak:.1f}-fold (at most 12)": whole_peak <= 12 * tenth_peak,
        f"one new row takes {row_time:.2f} ms (under 0.4)": row_time < 0.4,
    }
    for target, met in targets.items():
        print("met:   " if met else "MISSED:", target)
    return int(not all(targets.values()))


if __name__ == "__main__":
    sys.exit(main())
