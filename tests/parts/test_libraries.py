"""What numba, threadpoolctl and polars leave to their callers."""

import importlib
import subprocess
import sys

CALLER = "from callee import value\nfrom nvhcf.compiled import kernel\n@kernel\ndef twice():\n    return 2 * value()\n"
CALLEE = "from nvhcf.compiled import kernel\n@kernel\ndef value():\n    return {}\n"

LATER_BLAS = """
import numpy
from nvhcf.workers import serial_blas
with serial_blas():
    pass
import scipy.linalg
from threadpoolctl import threadpool_info, threadpool_limits
with threadpool_limits(2, "blas"), serial_blas():
    print({library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"})
"""

POLARS_THREADS = """
from nvhcf.cli import app
app(["similar", "no.nvhcf", "--item", "1", "--threads", "3"], standalone_mode=False)
import polars
print(polars.thread_pool_size())
"""


def test_a_kernel_is_compiled_again_when_one_that_it_imports_changes(tmp_path, monkeypatch):
    def twice(value):
        (tmp_path / "callee.py").write_text(CALLEE.format(value))
        kernel = importlib.import_module("caller").twice
        result = kernel(), sum(kernel.stats.cache_hits.values())
        del sys.modules["caller"], sys.modules["callee"]
        return result

    (tmp_path / "caller.py").write_text(CALLER)
    monkeypatch.syspath_prepend(tmp_path)
    assert [twice(1), twice(1), twice(10)] == [(2, 0), (2, 1), (20, 0)]


def test_a_blas_that_is_loaded_later_is_held_to_one_thread_too():
    done = subprocess.run([sys.executable, "-c", LATER_BLAS], capture_output=True, text=True, check=True)
    assert done.stdout.strip() in ("{1}", "set()")  # Apple's BLAS has no thread count


def test_a_commands_threads_also_limit_polars():
    done = subprocess.run([sys.executable, "-c", POLARS_THREADS], capture_output=True, text=True, check=True)
    assert done.stdout.strip() == "3"
