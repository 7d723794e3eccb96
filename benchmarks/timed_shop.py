"""A generated shop with all that the rows of the timing table need of it. Each thing is made when first asked for."""

import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl
from measuring import Server, run_command, serving

from nvhcf import NVHCF, evaluation
from nvhcf.cli.files import write_tables
from nvhcf.data.shop import Shop, generate_shop

SEED = 2718
_DAYS = 365


class TimedShop:
    """Its folder holds the tables as CSV under `shop`, their last day as today.csv, and shop.nvhcf."""

    def __init__(self, folder: Path, size: Sequence[int], stack: ExitStack) -> None:
        self.folder, self.file, self._stack = folder, folder / "shop.nvhcf", stack
        self.tables = self.events, self.users, self.items = generate_shop(*size, seed=SEED)
        self.today = self.events.tail(len(self.events) // _DAYS)
        if not self.file.exists():
            (folder / "shop").mkdir(parents=True, exist_ok=True)
            write_tables([*self.tables], folder / "shop", ".csv")
            self.today.write_csv(folder / "today.csv")
            NVHCF(progress=False).fit(*self.tables).save(self.file)
        # Users come evenly, and items as often as they sell, for a bestseller costs more than the average item.
        self._users = iter(self.users["user_id"].shuffle(SEED))
        self._items = iter(self.events["item_id"].shuffle(SEED))
        self._leaving_items = iter(self.items["item_id"].shuffle(SEED))
        self._outputs = Path(stack.enter_context(TemporaryDirectory(dir=folder)))
        self._new_ids = count(10 * len(self.events))

    def user(self) -> int:
        """Another one each time."""
        return next(self._users)

    def item(self) -> int:
        return next(self._items)

    def session(self) -> list[int]:
        return [self.item() for _ in range(5)]

    def event(self) -> dict[str, int]:
        return {"user_id": self.user(), "item_id": self.item()}

    def new_user(self) -> dict[str, Any]:
        return self.users.row(self.user() - 1, named=True) | {"user_id": next(self._new_ids)}

    def new_item(self) -> dict[str, Any]:
        return self.items.row(self.item() - 1, named=True) | {"item_id": next(self._new_ids)}

    def leaving_item(self) -> int:
        return next(self._leaving_items)

    def new_path(self, suffix: str = "") -> Path:
        """Within the folder."""
        return Path(self._outputs.name, f"{next(self._new_ids)}{suffix}")

    def run(self, arguments: str, **variables: str) -> float:
        """Run `nvhcf` in the shop's folder. Returns its peak memory in megabytes."""
        return run_command(arguments, self.folder, **variables)

    @cached_property
    def model(self) -> NVHCF:
        return NVHCF.load(self.file, mapped=False)

    @cached_property
    def indexed(self) -> NVHCF:
        model = NVHCF.load(self.file, mapped=False)
        model.build_index()
        return model

    @cached_property
    def tenth(self) -> Shop:
        """For the paper's model, whose training costs users x items."""
        return generate_shop(*(len(table) // 10 for table in (self.users, self.items, self.events)), seed=SEED)

    @cached_property
    def paper(self) -> NVHCF:
        return NVHCF.paper(epochs=1, progress=False).fit(*self.tenth)

    @cached_property
    def whole(self) -> evaluation.Tables:
        return evaluation.Tables(*self.tables)

    @cached_property
    def test(self) -> pl.DataFrame:
        """One event of each user, with its negatives."""
        return evaluation.with_negatives(evaluation.leave_latest_out(self.whole).test, self.events)

    @cached_property
    def lists(self) -> pl.DataFrame:
        return self.model.recommend()

    @cached_property
    def ranks(self) -> np.ndarray:
        return evaluation.sampled_ranks(self.model, self.test)

    @cached_property
    def journal(self) -> Path:
        """Of a server that was told of one more day."""
        with serving(self.file, self.folder / (journal := self.new_path(".journal"))) as server:
            server.ask("POST", "/events", {"events": self.today.select("user_id", "item_id").to_dicts()})
        return journal

    @cached_property
    def results(self) -> Path:
        """The journal of a server that gave a list for each event of one day."""
        with serving(self.file, self.folder / (journal := self.new_path(".journal"))) as server:
            for user in self.today["user_id"]:
                server.ask("GET", f"/placements/for_you?user_id={user}")
            server.ask("GET", "/results")  # which writes what is still in memory
        return journal

    @cached_property
    def spare(self) -> Path:
        """A model file for a command to change."""
        shutil.copy(self.file, self.folder / (spare := self.new_path(".nvhcf")))
        return spare

    @cached_property
    def server(self) -> Server:
        return self._stack.enter_context(serving(self.file, self.folder / self.new_path(".journal")))
