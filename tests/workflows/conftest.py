import pytest


@pytest.fixture(autouse=True)
def _in_spark(spark):
    """With no session running, small jobs would skip Spark, and these tests are about Spark."""
