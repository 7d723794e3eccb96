"""What an evaluation found, as figures, as sentences and as files."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from datetime import datetime

import polars as pl

from nvhcf.data.report import DataReport
from nvhcf.evaluation.figures import Figures
from nvhcf.evaluation.method import describe_method, users_without_list
from nvhcf.evaluation.recommender import Recommender
from nvhcf.evaluation.report import render
from nvhcf.evaluation.verdict import verdict


@dataclass(frozen=True, repr=False)
class Evaluation(Figures):
    models: Mapping[str, Recommender]  # as they were for their last lists
    seconds: Mapping[str, float]
    rival_settings: pl.DataFrame  # what validation chose for each simple rival and scenario of a replay
    started: datetime

    @property
    def data_report(self) -> DataReport:
        return self.exam.data.report

    def verdict(self) -> list[str]:
        """A headline, then a sentence for each comparison and for each scenario."""
        return verdict(self)

    def method(self) -> list[str]:
        """How the test was made, with everything that it left out."""
        return describe_method(self)

    def to_json(self) -> str:
        experiment = self.exam
        tables = "scores", "differences", "scenarios", "breakdown", "rival_settings"
        content = {
            "subject": self.subject,
            "started": self.started.isoformat(timespec="seconds"),
            "loses_to": self.loses_to,
            "verdict": self.verdict(),
            "plan": asdict(experiment.plan) | {"since": experiment.split.since, "seed": experiment.settings.seed},
            "counts": experiment.counts() | {"rows_without_ids": self.data_report.rows_without_ids},
            "users_without_list": users_without_list(self),
            "seconds": self.seconds,
            **{name: getattr(self, name).to_dicts() for name in tables},
        }
        return json.dumps(content, indent=2, default=str, allow_nan=False) + "\n"

    def to_html(self) -> str:
        """One page that needs no other file."""
        return render(self, self.models, self.started)

    def __repr__(self) -> str:
        return "\n".join([*self.verdict(), *self.method()])
