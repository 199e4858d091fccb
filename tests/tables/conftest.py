from uuid import uuid4

import pytest


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(request, tmp_path, monkeypatch):
    """Small jobs skip Spark, as on the command line, unless the test asks for `spark`."""
    monkeypatch.chdir(tmp_path)
    if "spark" not in request.fixturenames:
        monkeypatch.setattr("lensspark.spark.stream.has_session", lambda: False)


@pytest.fixture
def schema(spark, tmp_path):
    """The name of a new schema, whose tables lie in the folder `warehouse`."""
    name = f"survey_{uuid4().hex}"
    spark.sql(f"CREATE SCHEMA {name} LOCATION '{tmp_path}/warehouse'")
    yield name
    spark.sql(f"DROP SCHEMA {name} CASCADE")
