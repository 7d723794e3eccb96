import os
from pathlib import Path

import pytest


@pytest.fixture
def published():
    """The folder of a data set's files as its publisher ships them."""

    def folder(name):
        root = os.environ.get("NVHCF_DATA")
        if not root or not (found := Path(root, name, "original")).is_dir():
            pytest.skip(f"NVHCF_DATA has no {name}/original")
        return found

    return folder
