"""docs/api.md says what the code does: the same calls, arguments, settings, columns and errors, and no others."""

import inspect
import re
from ast import literal_eval
from dataclasses import fields
from pathlib import Path

import pytest

import nvhcf
from nvhcf import NVHCF, Placements, Settings, baselines, evaluation
from nvhcf.data.datasets import load_dataset
from nvhcf.data.shop import generate_shop
from nvhcf.evaluation.plan import Plan
from nvhcf.runtime import kinds
from nvhcf.runtime.query import Options, Query

PAGE = (Path(__file__).parents[1] / "docs/api.md").read_text(encoding="utf-8")
SIGNATURES = re.compile(r"```text\n(.*?)```", re.DOTALL)


def code_in(text):
    return re.findall(r"`([^`\n]+)`", text)


def rows(header):
    """The code in each cell, for every table with this first heading."""
    tables = re.findall(rf"^\| {header} \|.*\n.*\n((?:\|.*\n)+)", PAGE, re.MULTILINE)
    return [[code_in(cell) for cell in line.split("|")[1:-1]] for line in "".join(tables).splitlines()]


def public(kind):
    return {name: member for name, member in inspect.getmembers(kind) if not name.startswith("_")}


def signature(name, function):
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    return f"{name}{inspect.Signature([each.replace(annotation=each.empty) for each in parameters])}"


def test_the_signatures():
    calls = {kind.__name__: kind for kind in (NVHCF, Settings, evaluation.Tables, generate_shop, load_dataset)}
    calls |= {"Settings.from_toml": Settings.from_toml, "Settings": Settings.__init__}
    calls |= {"Placements.from_toml": Placements.from_toml, "spot.run": kinds.Plan.run}
    calls |= {f"placements.{name}": getattr(Placements, name) for name in ("check", "plan", "in_control")}
    calls |= {name: call for name in evaluation.__all__ if inspect.isfunction(call := getattr(evaluation, name))}
    for name, member in public(NVHCF).items():
        if callable(member):
            calls[f"NVHCF.{name}" if inspect.ismethod(member) else f"model.{name}"] = member
    calls |= {f"baseline.{name}": getattr(baselines.Baseline, name) for name in public(evaluation.Recommender)}
    assert set("".join(SIGNATURES.findall(PAGE)).splitlines()) == {signature(*call) for call in calls.items()}


def test_each_argument_is_described_beside_its_signature():
    for section in re.split(r"^#+ ", PAGE, flags=re.MULTILINE):
        arguments = re.findall(r"(?:\(|, )\**([a-z_]+)(?=[=,)])", "".join(SIGNATURES.findall(section)))
        assert set(arguments) <= set(code_in(section))


def test_every_exported_name_is_there():
    mentioned = set(code_in(PAGE)) | set(re.findall(r"^(\w+)\(", PAGE, re.MULTILINE))
    assert {*nvhcf.__all__, *evaluation.__all__, *baselines.__all__} <= mentioned


def test_the_attributes():
    expected = {f"model.{name}" for name, member in public(NVHCF).items() if not callable(member)} | {"model.settings"}
    for owner, kind in (("result", evaluation.Evaluation), ("tuning", evaluation.Tuning)):
        expected |= {f"{owner}.{field.name}" for field in fields(kind)}
        expected |= {f"{owner}.{name}" + "()" * callable(member) for name, member in public(kind).items()}
    assert {name for names, _ in rows("attribute") for name in names} == expected


@pytest.mark.parametrize(
    ("header", "defaults"),
    [
        ("setting", dict(Settings())),
        ("option", {name: Query.model_fields[name].default for name in Options.__annotations__}),
        ("plan", vars(Plan())),
    ],
)
def test_the_keywords_and_their_defaults(header, defaults):
    assert {name: literal_eval(*default) for names, default, *_ in rows(header) for name in names} == defaults


def test_the_baselines_settings():
    expected = {
        kind.__name__: [f"{each.name}={each.default!r}" for each in fields(kind)[len(fields(baselines.Baseline)) :]]
        for kind in baselines.BASELINES.values()
    }
    assert {name: settings for [name], settings in rows("baseline")} == expected


@pytest.mark.parametrize(("call", "columns"), rows("call"))
def test_the_result_columns(call, columns, default):
    assert eval(*call, {"model": default}).columns == columns


def test_the_errors():
    expected = {name: [base.__name__ for base in kind.__bases__] for name, kind in public(nvhcf.errors).items()}
    assert {name: bases for [name], bases, _ in rows("error")} == expected
