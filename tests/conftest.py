import os
from pathlib import Path

import pytest

from tests.s3 import NO_METADATA
from tests.toys import toy_model

# Tests' jobs are too short to repay Java's optimising compiler.
os.environ.setdefault("SPARK_SUBMIT_OPTS", "-XX:TieredStopAtLevel=1")
os.environ.update(NO_METADATA)


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("LENSSPARK_TEST_DATA")
    if not folder:
        pytest.skip("LENSSPARK_TEST_DATA does not name the folder of real survey files")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def spark():
    from lensspark.spark.session import get_session

    return get_session()


@pytest.fixture(scope="session")
def model():
    return toy_model()
