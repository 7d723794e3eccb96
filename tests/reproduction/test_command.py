import shutil
import threading

import polars as pl
import pytest
from typer.testing import CliRunner

from nvhcf.cli import app
from nvhcf.cli.files import TABLES
from nvhcf.data.files.tables import Tables
from nvhcf.reproduction.corpus import load_corpus
from nvhcf.reproduction.plan import plan
from nvhcf.reproduction.running import run
from nvhcf.reproduction.store import Store


@pytest.fixture
def out(tmp_path):
    return tmp_path / "results"


@pytest.fixture
def reproduce(data_folder, out):
    def command(options, *more, status=0):
        arguments = ["reproduce", "--quick", "--data", data_folder, "--out", out, *options.split(), *more]
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.stderr

    return command


def stamps(out):
    return {path: path.stat().st_mtime_ns for path in out.rglob("*.parquet")}


def test_it_resumes_and_reruns_one_model_alone(reproduce, out):
    assert "[5/5] ml-100k ItemKNN latest" in reproduce("--question accuracy --model popularity,ItemKNN")
    first = stamps(out)
    assert "0 of 5 results are missing" in reproduce("--question accuracy --model popularity --model itemknn")
    assert stamps(out) == first
    reproduce("--question accuracy --model Popularity --again")
    assert [path.parent.name for path, stamp in stamps(out).items() if stamp != first[path]] == ["Popularity"]

    report = (out / "report.md").read_text(encoding="utf-8")
    [stored] = out.glob("*/ItemKNN/latest*.parquet")
    assert f"| ItemKNN | **{pl.read_parquet(stored)['HR@5'].mean():.3f}** |" in report
    assert "| NeuMF | not run | not run |" in report


def test_the_default_model_learns_the_planted_groups_of_newcomers(reproduce, out):
    reproduce("--dataset lastfm-2k --question cold --model default,popularity")
    ours, popular = (pl.read_parquet(out / f"lastfm-2k/{name}/strict.parquet") for name in ("default", "Popularity"))
    assert ours["NDCG@10"].mean() > popular["NDCG@10"].mean() + 0.1


def test_a_fit_that_another_process_holds_is_left_for_last(corpus, out):
    store, cells, done = Store(out), plan(["ml-100k"], ["cold"], ["popularity"]), []
    store.admit(corpus)
    held, other_done = store.claim(store.path(cells[0]), wait=False), threading.Event()

    def say(line):
        done.append(line[:5])
        other_done.set()

    worker = threading.Thread(target=run, args=(cells, {"ml-100k": corpus}, Store(out), 1, say))
    with held:
        worker.start()
        assert other_done.wait(60)
        assert store.result(cells[0]) is None
    worker.join()
    assert done == ["[2/2]", "[1/2]"]


def test_without_a_folder_the_publishers_tables_are_loaded(corpus, data_folder, monkeypatch):
    tables = [pl.read_parquet(data_folder / f"ml-100k/{role}.parquet").reverse() for role in TABLES]
    monkeypatch.setattr("nvhcf.reproduction.corpus.load_dataset", {"ml-100k": Tables(*tables)}.get)
    assert load_corpus("ml-100k").fingerprint() == corpus.fingerprint()


def test_results_on_other_tables_are_not_mixed_in(reproduce, out, tmp_path):
    reproduce("--question accuracy --model popularity")
    before = stamps(out)
    (plots := tmp_path / "plots.csv").write_text("item_id,plot\n1,A heist\n")
    assert "results on other tables" in reproduce("--model popularity --again --plots", f"ml-100k={plots}", status=2)
    assert stamps(out) == before


def test_a_damaged_result_is_named(reproduce, out):
    reproduce("--question accuracy --model popularity")
    [path] = stamps(out)
    path.write_bytes(path.read_bytes()[:100])
    assert f"{path} is damaged" in reproduce("--question accuracy --model popularity", status=2)


def test_someone_elses_report_is_left_alone(reproduce, out):
    out.mkdir()
    shutil.copy(__file__, out / "report.md")
    assert "would be lost" in reproduce("--model popularity", status=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--model svd", "Choose among paper, default, Popularity"),
        ("--question rq9", "Choose among accuracy"),
        ("--dataset ml-1m", "nvhcf datasets ml-1m --out"),
        ("--question priors --model ease", "take no part"),
        ("--again", "needs --model"),
        ("--plots lastfm-2k=plots.csv", "Choose among ml-100k, ml-1m"),
        ("--plots plots.csv", "NAME=VALUE"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(reproduce, out, options, message):
    assert message in reproduce(options, status=2)
    assert not out.exists()
