"""`nvhcf results`"""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from nvhcf.cli.console import note, show, show_table
from nvhcf.cli.journals import JournalFile, journal_of

if TYPE_CHECKING:
    from nvhcf.server.results.report import Comparison


def results(
    model_file: Annotated[Path, Argument(metavar="MODEL", help="The model file that is served.")],
    days: Annotated[float | None, Option(min=0.001, max=1e5, help="Only the lists of the last so many days.")] = None,
    journal: JournalFile = None,
    as_json: Annotated[bool, Option("--json", help="Print what GET /results gives.")] = False,
) -> None:
    """Show what each placement has earned."""
    import polars as pl

    from nvhcf.server.results.offline import read_results

    found = read_results(journal_of(model_file, journal), days)
    if as_json:
        show(json.dumps(found, indent=2))
    elif not found["rows"]:
        note("No lists have been recorded. The server records those that it gives at /placements/NAME.")
    else:
        group = pl.when("control").then(pl.lit("control")).otherwise(pl.lit(""))
        show_table(pl.DataFrame(found["rows"]).with_columns(control=group).rename({"control": "group"}))
        for comparison in found["lifts"]:
            show(_sentence(comparison))


def _sentence(row: "Comparison") -> str:
    start = f"{row['placement']}, {row['measure']}: {row['verdict']}"
    users = f"{row['users']:,} users against {row['control_users']:,} in the control group"
    if row["lift"] is None:
        return f"{start}, with {users}."
    return (
        f"{start}. The lift is {row['lift']:+.1%} (95% interval {row['low']:+.1%} to {row['high']:+.1%}), with {users}."
    )
