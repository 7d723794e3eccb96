"""`nvhcf serve`"""

import warnings
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

from typer import Argument, Option

from nvhcf.cli.console import note
from nvhcf.cli.journals import JournalFile, journal_of
from nvhcf.cli.options import Index
from nvhcf.errors import DataWarning


def serve(
    model_file: Annotated[Path, Argument(metavar="MODEL", help="A model file. Replace it to swap the model.")],
    host: Annotated[str, Option(help="Any but a loopback address needs NVHCF_API_KEY.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    journal: JournalFile = None,
    placements: Annotated[
        Path | None, Option(metavar="FILE", help="Placements and standing rules, in TOML. Changes take effect at once.")
    ] = None,
    keep_results: Annotated[
        float, Option(min=0, max=1e5, metavar="DAYS", help="How long served lists are kept. 0 records none.")
    ] = 30,
    credit_window: Annotated[
        float, Option(min=0, max=1e5, metavar="HOURS", help="How long a list can earn events that have no list_id.")
    ] = 24,
    threads: Annotated[int, Option(min=1, metavar="N", help="How many cores one batch of requests may use.")] = 1,
    index: Index = False,
    drain: Annotated[
        int, Option(min=0, metavar="SECONDS", help="Once told to stop, fail /ready and go on serving for this long.")
    ] = 0,
    log_requests: Annotated[bool, Option("--log-requests", help="Log each request's route, status and time.")] = False,
    pictures: Annotated[
        list[str] | None,
        Option(metavar="ORIGIN", help="Let the explorer show the catalogue's pictures from this site. Repeatable."),
    ] = None,
) -> None:
    """Serve a model over HTTP, with an explorer page."""
    import logging

    from threadpoolctl import threadpool_limits

    from nvhcf.server.app import create_app
    from nvhcf.server.explorer.page import read_origin
    from nvhcf.server.keys import Keys, key_file_of
    from nvhcf.server.listening import address_of, listen, run
    from nvhcf.server.metrics import request_log
    from nvhcf.server.results.recorder import ResultsSettings
    from nvhcf.server.served import rehearse
    from nvhcf.server.service import Service

    picture_origins = [read_origin(origin) for origin in pictures or []]
    keys = Keys.from_environment(host)
    with listen(host, port) as listener:
        logging.basicConfig(format="%(asctime)s %(message)s")
        logging.getLogger("nvhcf").setLevel(logging.INFO)
        if log_requests:
            request_log.setLevel(logging.INFO)
        warnings.simplefilter("ignore", DataWarning)  # they are about one request, and would put its ids in the log
        rehearse(model_file)
        service = Service(model_file, journal_of(model_file, journal), threads, index)
        keys = keys or Keys.kept_in(key_file_of(model_file))
        app = create_app(service, keys, picture_origins, placements, ResultsSettings(keep_results, credit_window))

        address = address_of(listener, host)
        link = f"{address}/#key={quote(keys.full)}" if keys.is_made else address
        note(f"Serving {model_file} at {address} with the API at {address}/docs\nThe explorer is at {link}")
        threadpool_limits(threads, "blas")
        run(app, listener, drain)
