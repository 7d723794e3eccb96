"""`nvhcf serve`"""

import gc
import os
import warnings
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from nvhcf.cli.console import note
from nvhcf.cli.journals import JournalFile, journal_of
from nvhcf.cli.options import Index
from nvhcf.errors import DataWarning, InputError


def serve(
    model_file: Annotated[Path, Argument(metavar="MODEL", help="A model file. Replace it to swap the model.")],
    host: Annotated[str, Option(help="Any but a loopback address needs NVHCF_API_KEY.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    journal: JournalFile = None,
    threads: Annotated[int, Option(min=1, metavar="N", help="How many cores one batch of requests may use.")] = 1,
    index: Index = False,
) -> None:
    """Serve a model over HTTP, with an explorer page."""
    import logging
    import socket

    import uvicorn
    from threadpoolctl import threadpool_limits

    from nvhcf.server.app import create_app
    from nvhcf.server.guard import Keys
    from nvhcf.server.served import rehearse
    from nvhcf.server.service import Service

    keys = Keys(os.environ.get("NVHCF_API_KEY") or None, os.environ.get("NVHCF_READ_KEY") or None)
    keys.check(host)
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error}. Choose another --host or --port.") from error

    with listener:
        # Where there is no uvloop, asyncio would not do this for a socket of ours, and answers would wait 40 ms.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        logging.basicConfig(format="%(asctime)s %(message)s")
        logging.getLogger("nvhcf").setLevel(logging.INFO)
        warnings.simplefilter("ignore", DataWarning)  # they are about one request, and would put its ids in the log
        rehearse(model_file)
        app = create_app(Service(model_file, journal_of(model_file, journal), threads, index), keys)
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        note(f"Serving {model_file} at {address} with the API at {address}/docs")
        config = uvicorn.Config(app, log_level="warning", access_log=False, ws="none", timeout_graceful_shutdown=10)
        threadpool_limits(threads, "blas")
        gc.collect()
        gc.freeze()  # or each full collection would walk PyTorch's objects, and hold up requests for 100 ms
        uvicorn.Server(config).run([listener])
