import shutil

import pytest

from tests.ascend.cpu_model import Model


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    if not shutil.which("g++"):
        pytest.skip("the CPU model needs g++")
    return Model(tmp_path_factory.mktemp("model"))
