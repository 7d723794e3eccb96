"""What `nvhcf train` does."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from nvhcf.cli.console import note
from nvhcf.cli.journals import leave_out_removed, without_removed_users
from nvhcf.cli.options import DataOptions, Device

if TYPE_CHECKING:
    from nvhcf import NVHCF
    from nvhcf.data.dataset import Dataset
    from nvhcf.models.training.record import TrainingRecord
    from nvhcf.settings import Settings


@dataclass(frozen=True)
class Job:
    data: DataOptions
    settings: "Settings"
    out: Path
    threads: int | None
    device: Device

    @property
    def checkpoint(self) -> Path | None:
        return None if self.settings.architecture == "paper" else self.out.with_name(f"{self.out.name}.checkpoint")

    def run(self, dataset: "Dataset") -> "TrainingRecord":
        from nvhcf import NVHCF

        model = NVHCF(self.settings, threads=self.threads, device=self.device)
        try:
            model.fit(without_removed_users(dataset, self.out), checkpoint=self.checkpoint)
        except KeyboardInterrupt:
            if self.checkpoint and self.checkpoint.exists():
                note(f"Interrupted. The same command goes on from {self.checkpoint}.")
            raise
        self._save(model)
        return model.training

    def findings(self, min_ndcg: float | None, max_drop: float | None) -> Iterator[tuple[bool, str]]:
        """Of the gate: whether each test has passed, and why."""
        from nvhcf import NVHCF
        from nvhcf.evaluation.promotion import promotion_checks

        present = None
        if max_drop is not None and self.out.exists():
            present = NVHCF.load(self.out, threads=self.threads, device=self.device)
        elif max_drop is not None:
            note(f"There is no {self.out} to compare with yet.")
        if present is not None or min_ndcg is not None:
            yield from promotion_checks(
                self.data.tables(),
                self.settings,
                present=present,
                min_ndcg=min_ndcg,
                max_drop=max_drop or 0,
                threads=self.threads,
                device=self.device,
            )

    def _save(self, model: "NVHCF") -> None:
        leave_out_removed(model, self.out)
        model.save(self.out)
