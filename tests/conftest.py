import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("LENSSPARK_TEST_DATA")
    if not folder:
        pytest.skip("LENSSPARK_TEST_DATA does not name the folder of real survey files")
    return Path(folder).resolve()
