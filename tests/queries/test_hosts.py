"""Forked processes, and terminals that lack some characters."""

import os
import subprocess
import sys

import pytest

FORKING = """
import os, signal, sys
from nvhcf import NVHCF, NVHCFError

def in_child(call):
    if not os.fork():
        signal.alarm(60)
        try:
            print(len(call()), flush=True)
        except NVHCFError as error:
            print("--preload" in str(error), flush=True)
        os._exit(0)
    os.wait()

in_child(lambda: NVHCF.load(sys.argv[1]).recommend(1, where={"genre": "A"}))
model = NVHCF.load(sys.argv[1])
in_child(lambda: NVHCF.load(sys.argv[1]))
in_child(lambda: model.recommend(1, where={"genre": "A"}))
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_process_works_or_is_told_the_fix(default, tmp_path):
    default.save(tmp_path / "m.nvhcf")
    done = subprocess.run([sys.executable, "-c", FORKING, tmp_path / "m.nvhcf"], capture_output=True, text=True)
    assert done.stdout.split() == ["10", "True", "True"], done.stderr


def test_what_we_print_is_ascii(default):
    assert f"{default.training.summary()}{default.data_report}".isascii()


def test_a_name_that_the_output_cannot_hold_is_escaped(tmp_path):
    (tmp_path / "log.csv").write_text("user_id,item_id,備考\n1,1,a\n1,2,b\n2,1,c\n", encoding="utf-8")
    command = [sys.executable, "-m", "nvhcf", "inspect", tmp_path / "log.csv"]
    done = subprocess.run(command, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert done.returncode == 0, done.stderr
    assert rb"\u5099\u8003" in done.stdout
