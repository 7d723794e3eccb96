import json
import os
import sys
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
import torch

from nvhcf.data.features import vectors
from nvhcf.data.features.encoder import FeatureEncoder
from nvhcf.errors import InputError

TITLES = pl.DataFrame({"title": ["red sofa", "red bicycle", "blue couch", None, "blue bike", "green kettle"]})


def test_long_vectors_are_centred_and_reduced_and_keep_their_neighbours():
    rng = np.random.default_rng(0)
    group = np.arange(300) % 3
    points = 50 + rng.normal(size=(3, 200))[group] + 0.3 * rng.normal(size=(300, 200))
    fitted, matrix = FeatureEncoder.fit(pl.DataFrame({"x": points}))
    similar = (matrix @ matrix.T).toarray()
    assert fitted.width == vectors.MAX_DIMENSIONS
    assert similar[group[:, None] == group].min() > 0.5 > similar[group[:, None] != group].max()
    assert FeatureEncoder.fit(pl.DataFrame({"x": points[::-1]}))[0] == fitted


def test_missing_and_broken_vectors_are_empty():
    fitted, _ = FeatureEncoder.fit(pl.DataFrame({"x": [[0.5, 1.0], [1.5, 3.0], None]}))
    for later in ([None, [], [np.nan, 1.0], [None, 1.0], [3.0, 2.0]], [None, "", "n/a", "[nan, 1]", "[3, 2]"]):
        assert fitted.transform(pl.DataFrame({"x": later})).toarray().tolist() == [[0, 0]] * 4 + [[1, 0]]


def test_an_embedding_stands_beside_the_words(monkeypatch):
    class LetterCounts(torch.nn.Linear):
        def encode(self, texts, **_):
            return np.array([np.bincount(list(text.encode()), minlength=128) for text in texts], np.float32)

    monkeypatch.setattr(vectors, "_load", lambda name: LetterCounts(2, 2))  # other weights at each load
    fitted, matrix = FeatureEncoder.fit(TITLES, text_model="letters")
    assert [(block.name, block.type) for block in fitted.blocks] == [("title", "text"), ("title", "vector")]
    assert (matrix[:, :2] != FeatureEncoder.fit(TITLES)[1]).nnz == 0
    assert np.linalg.norm(matrix[:, 2:].toarray(), axis=1) == pytest.approx([1, 1, 1, 0, 1, 1])
    reloaded = FeatureEncoder.from_dict(json.loads(json.dumps(fitted.to_dict())))
    assert reloaded.transform(TITLES).toarray() == pytest.approx(matrix.toarray(), abs=1e-6)
    vectors._revision.cache_clear()
    with pytest.raises(InputError, match="'letters' has other weights here"):
        reloaded.transform(TITLES)


def test_a_release_that_runs_a_folders_code_is_refused(monkeypatch):
    old = SimpleNamespace(SentenceTransformer=None, __version__="5.7.0")
    monkeypatch.setitem(sys.modules, "sentence_transformers", old)
    with pytest.raises(InputError, match=r"5\.7\.0 would run code"):
        FeatureEncoder.fit(TITLES, text_model="any-model")


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(InputError, match=r"\.\[text\]"):
        FeatureEncoder.fit(TITLES, text_model="any-model")


@pytest.mark.skipif(
    "NVHCF_TEXT_MODEL" not in os.environ, reason="set NVHCF_TEXT_MODEL to a sentence-transformers model"
)
def test_a_real_model_finds_synonyms_that_share_no_word():
    fitted, matrix = FeatureEncoder.fit(TITLES, text_model=os.environ["NVHCF_TEXT_MODEL"])
    new = fitted.transform(pl.DataFrame({"title": ["teapot", "armchair"]}))
    teapot, armchair = (new @ matrix.T).toarray().argmax(axis=1).tolist()
    assert TITLES["title"][teapot] == "green kettle"
    assert TITLES["title"][armchair] in ("red sofa", "blue couch")
