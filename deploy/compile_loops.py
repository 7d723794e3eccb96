"""Train and serve a generated shop once, which leaves the compiled loops in numba's cache."""

from pathlib import Path
from tempfile import TemporaryDirectory

from nvhcf import NVHCF
from nvhcf.data.shop import generate_shop
from nvhcf.server.served import Served, rehearse

with TemporaryDirectory() as folder:
    model_file = Path(folder, "shop.nvhcf")
    NVHCF(epochs=1).fit(*generate_shop()).save(model_file)
    rehearse(model_file)
    Served.load(model_file, threads=1)
