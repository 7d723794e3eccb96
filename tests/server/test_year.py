"""A shop's year, in any order, against a plain record. NVHCF_YEARS sets how many runs of 40 steps each test makes."""

import os
import shutil
import time
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import count
from unittest import mock

import polars as pl
import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

from nvhcf import NVHCF
from nvhcf.server import service

YEARS = int(os.environ.get("NVHCF_YEARS", 0))
USERS, VISITORS, ITEMS = ["1", "2", "90"], ["guest", "stranger"], ["1", "2", "80"]
LOGS = {
    "bare pairs": [],
    "times and types": ["timestamp", "event"],
    "times, rounded to days": ["timestamp"],
    "types and ratings": ["event", "rating"],
    "ids and weights": ["timestamp", "event_id", "weight"],
}
KILLS = [
    "nvhcf.journal.writer.Journal.wipe",
    "nvhcf.runtime.archive.copy_archive",
    "nvhcf.journal.writer.Journal.note_logged",
    "nvhcf.journal.writer.Journal.drop",
    "nvhcf.cli.job.Job.save",
]

users, items = st.sampled_from(USERS + VISITORS), st.sampled_from(ITEMS)
details = st.fixed_dictionaries(
    {"event": st.sampled_from([None, "view", "purchase"]), "weight": st.sampled_from([1, 3])}
    | {"rating": st.sampled_from([5, 1]), "is_dated": st.booleans()}
)


class KilledError(Exception):
    pass


@dataclass(frozen=True)
class Event:
    event_id: str
    user: str  # as it was sent
    item: str
    timestamp: float
    event: str | None = None
    weight: float = 1
    rating: float = 5


@dataclass(frozen=True)
class File:
    """A model file, with the events and the writes of prices that it holds."""

    content: bytes
    holds: frozenset


class Year(RuleBasedStateMachine):
    def __init__(self, folder, journal, log, serving, run, trained):
        super().__init__()
        self.folder, self.journal, self.log, self.serving, self.run = folder, journal, log, serving, run
        self.columns, self.numbers = LOGS[log], count(1)
        self.rows = first_events(self.columns)  # of the warehouse's log
        self.catalogue = dict(FIRST_PRICES)
        write_tables(folder, self.log, self.rows, self.catalogue)

        self.owners = {event: event.user for event in self.rows}  # all that is true
        self.prices = {item: (price, 0) for item, price in self.catalogue.items()}  # each with its write's number
        self.accounts, self.unlisted, self.erased, self.sent = {}, set(), set(), []
        self.copied = set()  # events and writes that the warehouse has
        self.droppable = set()  # those of them that the journal need not keep
        self.files = [File(trained, frozenset([*self.rows, 0]))]
        self.present = self.files[0]
        self.model_file = folder / "shop.nvhcf"
        self.model_file.write_bytes(trained)
        self.server = ExitStack()
        self.restart()

    def teardown(self):
        self.server.close()

    @rule()
    def restart(self):
        self.server.close()
        self.client = self.server.enter_context(self.serving(self.model_file, journal=self.journal))

    @rule(batch=st.lists(st.tuples(users, items, details), min_size=1, max_size=4))
    def post(self, batch):
        for user, item, given in batch:
            event, body = self.invent(user, item, **given)
            receipt = self.client.tell(body)
            assert receipt["ignored" if item in self.unlisted else "accepted"] == 1
            if item not in self.unlisted:
                self.sent.append(body)
                self.add(event)

    @precondition(lambda self: self.sent)
    @rule(back=st.integers(0, 5))
    def retry(self, back):
        assert self.client.tell(self.sent[-1 - back % len(self.sent)])["duplicates"] == 1

    @rule(item=items, price=st.sampled_from([7.5, None, 9.0]))
    def put(self, item, price):
        self.client.ok("PUT", "/items", {"items": [{"item_id": item, "price": price}]})
        self.unlisted.discard(item)
        self.prices[item] = price, next(self.numbers)

    @rule(user=users)
    def erase_user(self, user):
        self.client.ok("DELETE", f"/users/{user}")
        self.owners = {event: owner for event, owner in self.owners.items() if owner != user}
        gone = {user, *(visitor for visitor, account in self.accounts.items() if account == user)}
        self.accounts = {visitor: account for visitor, account in self.accounts.items() if visitor not in gone}
        self.erased |= gone

    @rule(item=items)
    def delete_item(self, item):
        self.client.ok("DELETE", f"/items/{item}")
        self.owners = {event: owner for event, owner in self.owners.items() if event.item != item}
        self.prices.pop(item, None)
        self.unlisted.add(item)

    @rule(visitor=st.sampled_from(VISITORS), account=st.sampled_from(USERS))
    def sign_in(self, visitor, account):
        if self.accounts.setdefault(visitor, account) == account:
            self.client.portal.call(self.client.app.state.service.merge, visitor, account)
            self.owners = {event: self.accounts.get(owner, owner) for event, owner in self.owners.items()}

    @rule(user=st.sampled_from(USERS), item=items, given=details, price=st.sampled_from([3.25, 4.25]))
    def update(self, user, item, given, price):
        event, _ = self.invent(user, item, **given | {"is_dated": True})
        event = replace(event, event=event.event or ("view" if "event" in self.columns else None))
        as_log([event], self.columns + ["event"] * bool(event.event)).write_parquet(self.folder / "news.parquet")
        pl.DataFrame({"item_id": [item], "price": [price]}).write_csv(self.folder / "prices.csv")
        self.command("update", self.folder / "news.parquet", "--items", self.folder / "prices.csv")
        if item not in self.unlisted:
            if self.prices.get(item, [None])[0] != price or self.prices[item][1] in self.missing():
                self.prices[item] = price, next(self.numbers)
            if user not in self.erased:
                self.add(event)
        self.keep_file(self.everything() - self.missing())

    @rule()
    def copy_to_warehouse(self):
        """As a warehouse would: with its own idea of the times, and deaf to erasures."""
        for event, owner in self.owners.items():
            is_new = event not in self.copied and not event.event_id.startswith("old")
            if is_new and ("event" in self.columns or event.event is None):
                unit = 86_400 if "days" in self.log else 60
                shift = 3 * 86_400 if "event_id" in self.columns else 0
                self.rows.append(replace(event, user=owner, timestamp=event.timestamp // unit * unit - shift))
                self.copied.add(event)
        for item, (price, number) in self.prices.items():
            self.catalogue[item] = price
            self.copied.add(number)
        write_tables(self.folder, self.log, self.rows, self.catalogue)

    @rule(kill=st.sampled_from([None, None, None, *KILLS]), copies_first=st.booleans())
    def retrain(self, kill, copies_first):
        if copies_first:
            self.copy_to_warehouse()
        before = {path: path.read_bytes() for path in (self.folder / "shop").iterdir()}
        arguments = "retrain", "--log", self.folder / "shop", "--no-gate"
        self.droppable |= self.copied & self.present.holds
        if kill:
            with mock.patch(kill, side_effect=KilledError), suppress(KilledError):
                self.command(*arguments)
            self.agrees_with_the_record()
        self.command(*arguments)
        assert {path: path.read_bytes() for path in (self.folder / "shop").iterdir()} == before
        self.keep_file(self.everything())

    @rule(back=st.integers(1, 10))
    def roll_back(self, back):
        self.present = self.files[-1 - back % len(self.files)]
        self.model_file.write_bytes(self.present.content)

    @invariant()
    def agrees_with_the_record(self):
        """A file from before the previous one may lack what the warehouse holds, until the next night."""
        served = self.wait_for_server()
        missing = self.missing()
        held = Counter(
            (str(user), str(item), event, round(weight, 3) if weight > 0 else -1)
            for user, item, weight, _, event in served.model.events().iter_rows()
        )
        certain = Counter(self.expect(event, owner) for event, owner in self.owners.items() if event not in missing)
        assert not certain - held, "lost"
        assert not held - Counter(self.expect(event, owner) for event, owner in self.owners.items()), "invented"

        prices = dict(served.model.item_table.select(pl.col("item_id").cast(pl.String), "price").iter_rows())
        assert not prices.keys() & self.unlisted
        for item, (price, number) in self.prices.items():
            assert number in missing or prices[item] == price
        gone = self.erased - set(self.owners.values()) - set(self.accounts.values())
        assert not {*gone, *self.accounts} & set(served.model.user_ids.cast(pl.String))
        assert not self.client.ok("GET", "/health")["problems"]

    def invent(self, user, item, event, weight, rating, is_dated):
        number = next(self.numbers)
        values = {"weight": weight, "rating": rating}
        body = {name: value for name, value in values.items() if name in self.columns} | {"event": event}
        moment = 1_750_000_000.0 + 4000 * number if is_dated else time.time()
        posted = body | {"user_id": user, "item_id": item, "event_id": f"new {number}"}
        return Event(f"new {number}", user, item, moment, **body), posted | ({"timestamp": moment} if is_dated else {})

    def add(self, event):
        self.owners[event] = self.accounts.get(event.user, event.user)

    def expect(self, event, owner):
        kind = event.event or ("view" if "event" in self.columns else None)
        return owner, event.item, kind, event.weight if event.rating == 5 else -1

    def everything(self):
        return frozenset([*self.owners, *(number for _, number in self.prices.values())])

    def missing(self):
        return self.droppable - self.present.holds

    def command(self, name, *arguments):
        self.run(name, self.model_file, *arguments, "--journal", self.journal)

    def keep_file(self, holds):
        self.present = File(self.model_file.read_bytes(), holds)
        self.files.append(self.present)

    def wait_for_server(self):
        running = self.client.app.state.service
        checksum = NVHCF.load(self.model_file, journal=False)._state.origin.checksum
        deadline = time.monotonic() + 60
        while running.served.checksum != checksum:
            assert time.monotonic() < deadline
            time.sleep(0.01)
        self.client.portal.call(running._write, running._live.follow)
        return running.served


FIRST_PRICES = {str(item): item + 0.5 for item in range(1, 13)}


def first_events(columns):
    """So many that the year's events leave the typical type and weight as they are."""
    return [
        Event(
            f"old {n}",
            str(n % 30 + 1),
            str((n % 30 + n // 30 * 5) % 12 + 1),
            1_700_000_000 + 86_400 * (n // 7),
            ("purchase" if n % 5 == 0 else "view") if "event" in columns else None,
            3 if "weight" in columns and n % 7 == 6 else 1,
            1 if "rating" in columns and n % 7 == 6 else 5,
        )
        for n in range(240)
    ]


def as_log(events, columns):
    values = {
        "timestamp": [datetime.fromtimestamp(event.timestamp, UTC) for event in events],
        "event": [event.event or "view" for event in events],
        **{name: [getattr(event, name) for event in events] for name in ("event_id", "weight", "rating")},
    }
    ids = {"customer": [event.user for event in events], "sku": [event.item for event in events]}
    return pl.DataFrame(ids | {name: values[name] for name in columns})


def write_tables(folder, log, rows, catalogue):
    (folder / "shop").mkdir(exist_ok=True)
    as_log(rows, LOGS[log]).write_csv(folder / "shop" / "interactions.csv")
    pl.DataFrame({"sku": list(catalogue), "price": list(catalogue.values())}).write_csv(folder / "shop" / "items.csv")


BRIEF = [("bare pairs", "postgresql"), ("times and types", "sqlite"), ("types and ratings", "sqlite")]
EVERY = [(log, database) for log in LOGS for database in ("sqlite", "postgresql")]


@pytest.mark.filterwarnings("ignore::nvhcf.DataWarning")
@pytest.mark.parametrize(("log", "database"), EVERY if YEARS else BRIEF)
def test_nothing_is_lost_doubled_relabelled_or_brought_back(request, serving, run, train, tmp_path, log, database):
    write_tables(tmp_path, log, first_events(LOGS[log]), FIRST_PRICES)
    train(tmp_path / "shop", tmp_path / "first.nvhcf")
    steps = Counter()

    class CountedYear(Year):
        @invariant()
        def count_step(self):
            steps[log] += 1

    def start():
        shutil.rmtree(folder := tmp_path / "year", ignore_errors=True)
        folder.mkdir()
        is_file = database == "sqlite"
        journal = folder / "shop.nvhcf.journal" if is_file else request.getfixturevalue("postgres").create_database()
        return CountedYear(folder, journal, log, serving, run, (tmp_path / "first.nvhcf").read_bytes())

    limits = settings(
        max_examples=1 + (YEARS or 1),  # the first is the simplest that there is
        stateful_step_count=40 if YEARS else 10,
        phases=[Phase.generate],
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    with mock.patch.object(service, "_POLL_SECONDS", 0.02):
        run_state_machine_as_test(seed(EVERY.index((log, database)))(start), settings=limits)
    print(f"{steps[log]} steps")
