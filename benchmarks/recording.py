"""What recorded results cost: the CPU time to write them and to report on them, and their size on disk.

python benchmarks/recording.py [LISTS]
"""

import random
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from nvhcf.journal.database import transaction
from nvhcf.server.results import store
from nvhcf.server.results.report import report
from nvhcf.server.results.tables import as_lines, connect_to_results, id_at, metadata

LISTS_A_USER, LISTS_A_CLICK, LISTS_A_BATCH = 10, 10, 1_000


def batch(users: list[bytes]) -> tuple[list[store.ServedList], list[store.Action]]:
    served, clicks = [], []
    for n, user in enumerate(random.choices(users, k=LISTS_A_BATCH)):
        items = [str(item) for item in random.sample(range(40_000), 10)]
        served.append(store.ServedList(id_at(time.time()), user, "home", "5d1c09a7e2b4", user[0] < 26, as_lines(items)))
        if n % LISTS_A_CLICK == 0:
            clicks.append(store.Action(id_at(time.time() + 1), user, as_lines(items[:1]), False, "", ""))
    return served, clicks


def main(n_lists: int = 1_000_000) -> None:
    random.seed(0)
    users = [random.randbytes(16) for _ in range(n_lists // LISTS_A_USER)]
    writing = 0.0
    with TemporaryDirectory() as folder:
        engine = connect_to_results(Path(folder, "journal"))
        metadata.create_all(engine)
        for _ in range(n_lists // LISTS_A_BATCH):
            served, clicks = batch(users)
            before = time.process_time()
            with transaction(engine, writes=True) as db:
                store.add_lists(db, served)
                store.add_actions(db, clicks)
            writing += time.process_time() - before
        before = time.process_time()
        with transaction(engine, writes=False) as db:
            report(db)
        reading = time.process_time() - before
        engine.dispose()
        size = sum(path.stat().st_size for path in Path(folder).iterdir())
    print(f"{1e6 * writing / n_lists:.0f} us and {size / n_lists:.0f} bytes a list. The report: {reading:.1f} s.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
