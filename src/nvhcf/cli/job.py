"""The steps that `nvhcf train` and `nvhcf retrain` share."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, NoReturn

from typer import Exit

from nvhcf.cli.console import note
from nvhcf.cli.options import Device

if TYPE_CHECKING:
    from nvhcf import NVHCF
    from nvhcf.data.dataset import Dataset
    from nvhcf.data.files.tables import Table
    from nvhcf.settings import Settings

REFUSED = 3  # the exit status


class Limits(NamedTuple):
    min_ndcg: float | None
    max_drop: float | None


@dataclass(frozen=True)
class Job:
    settings: "Settings"
    out: Path
    threads: int | None
    device: Device

    @property
    def checkpoint(self) -> Path | None:
        return None if self.settings.architecture == "paper" else self.out.with_name(f"{self.out.name}.checkpoint")

    def check_promotion(
        self, tables: Sequence["Table"], settings: "Settings", limits: Limits, needs_test: bool = True
    ) -> None:
        """Exit at the first promotion check that fails. Unless it `needs_test`, a log too small to test on passes."""
        from nvhcf import NVHCF
        from nvhcf.evaluation.promotion import NothingToTestError, promotion_checks

        present = None
        if limits.max_drop is not None and self.out.exists():
            present = NVHCF.load(self.out, threads=self.threads, device=self.device, journal=False)
        elif limits.max_drop is not None:
            note(f"There is no {self.out} to compare with yet.")
        checks = promotion_checks(
            tables,
            settings,
            present=present,
            min_ndcg=limits.min_ndcg,
            max_drop=limits.max_drop or 0,
            threads=self.threads,
            device=self.device,
        )
        try:
            for passed, finding in checks:
                note(f"{'Passed' if passed else 'Failed'}: {finding}")
                if not passed:
                    refuse(self.out, "The new model is not good enough")
        except NothingToTestError:
            if needs_test:
                raise
            note("Warning: The log has too few events to compare the two models' lists on.")

    def fit(self, dataset: "Dataset") -> "NVHCF":
        from nvhcf import NVHCF

        model = NVHCF(self.settings, threads=self.threads, device=self.device)
        try:
            model.fit(dataset, checkpoint=self.checkpoint)
        except KeyboardInterrupt:
            if self.checkpoint and self.checkpoint.exists():
                note(f"Interrupted. The same command goes on from {self.checkpoint}.")
            raise
        note(model.training.summary())
        return model

    def save(self, model: "NVHCF") -> None:
        model.save(self.out)
        if self.checkpoint:
            self.checkpoint.unlink(missing_ok=True)


def refuse(out: Path, reason: str) -> NoReturn:
    note(f"Refused: {reason}. No new model was written to {out}.")
    raise Exit(REFUSED)
