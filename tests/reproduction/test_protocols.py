import polars as pl
import pytest
from polars.testing import assert_frame_equal

from nvhcf import InputError
from nvhcf.reproduction.corpus import load_corpus
from nvhcf.reproduction.protocols import PROTOCOLS

PAIR = ["user_id", "item_id"]


class Oracle:
    """Scores a pair 1 if the features of its two sides name the same group, and keeps what it was asked."""

    def __init__(self, train):
        self.users, self.items = train.users, train.items

    def predict(self, pairs):
        self.asked = pairs
        both = pairs.join(self.users, on="user_id", maintain_order="left")
        both = both.join(self.items, on="item_id", maintain_order="left")
        return both.select(*PAIR, score=(pl.col("occupation") == pl.col("genres").list.first()).cast(pl.Float64))

    def recommend(self, users, k, items):
        scored = self.predict(users.to_frame().join(items.to_frame(), how="cross"))
        return scored.sort("user_id", "score", descending=True, maintain_order=True).group_by("user_id").head(k)


def asked(protocol, test):
    oracle = Oracle(protocol.train)
    return protocol.tests[test](oracle), oracle.asked


def test_only_the_papers_likes_and_features_are_used(corpus, data_folder):
    assert corpus.likes.events.select((pl.col("user_id") % 3 == pl.col("item_id") % 3).all()).item()
    assert corpus.statistics()["item features"] == "title, year, genres"
    assert corpus.statistics()["events"] == f"{len(pl.read_parquet(data_folder / 'ml-100k/interactions.parquet')):,}"
    assert load_corpus("lastfm-2k", data_folder).likes.events.columns == PAIR


@pytest.mark.parametrize(("name", "place"), [("latest", 1), ("validation", 2)])
def test_a_users_latest_like_is_ranked_among_untouched_items_and_never_trained_on(corpus, name, place):
    protocol, age = PROTOCOLS[name](corpus), pl.col("timestamp").rank(descending=True).over("user_id")
    scores, pairs = asked(protocol, name)
    likes = corpus.likes.events
    assert_frame_equal(protocol.train.events, likes.filter(age > place))
    assert_frame_equal(
        pairs.join(corpus.touched, on=PAIR, how="semi").sort(PAIR), likes.filter(age == place).select(PAIR)
    )
    assert pairs.group_by("user_id").len()["len"].median() == 100
    assert scores.columns == ["HR@5", "NDCG@5", "HR@10", "NDCG@10"]
    assert 0.15 < scores["HR@10"].mean() < 0.5  # first among the third of the items that are of the user's group


@pytest.mark.parametrize("side", ["user", "item"])
def test_one_fit_serves_both_of_the_papers_cold_tables(corpus, side):
    protocol, key = PROTOCOLS["cold"](corpus), f"{side}_id"
    scores, pairs = asked(protocol, f"cold {side}s")
    assert len(protocol.train.events) == pytest.approx(0.8 * len(corpus.likes.events), abs=1)
    assert len(scores) == pytest.approx(0.1 * len(corpus.likes.events), abs=1)
    assert pairs.join(protocol.train.events, on=PAIR, how="semi").is_empty()
    fresh = pairs.join(corpus.touched, on=key, how="anti")
    assert len(fresh) / (100 if side == "user" else 1) == pytest.approx(0.3 * len(scores), rel=0.4)
    assert fresh.join(protocol.train.features(side), on=key, how="anti").is_empty()


@pytest.mark.parametrize(("new", "old"), [("user", "item"), ("item", "user")])
def test_strict_newcomers_have_no_event_in_training(corpus, new, old):
    protocol = PROTOCOLS["strict"](corpus)
    scores, pairs = asked(protocol, f"new {new}s")
    assert pairs.join(protocol.train.events, on=f"{new}_id", how="semi").is_empty()
    assert pairs.join(protocol.train.events, on=f"{old}_id", how="anti").is_empty()
    assert scores["HR@10"].mean() > 0.7


def test_plots_are_an_extra_table(corpus, data_folder, tmp_path):
    (path := tmp_path / "plots.csv").write_text("Movie ID;Plot\n2;A heist, at sea\n9999;Unknown\n", "utf-8-sig")
    with_plots = load_corpus("ml-100k", data_folder, path)
    assert with_plots.likes.items.drop_nulls("plot").select("item_id", "plot").rows() == [(2, "A heist, at sea")]
    assert with_plots.fingerprint() != corpus.fingerprint()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item_id,story\n1,a\n", "needs the columns item_id and plot"),
        ("item_id,plot\n9999,a\n", "No id in column 'item_id' is a film"),
        ("item_id,plot\n1,a\n1,b\n", "several plots"),
    ],
)
def test_bad_plots_are_refused(data_folder, tmp_path, text, message):
    (path := tmp_path / "plots.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        load_corpus("ml-100k", data_folder, path)
