import pytest

from tests.app.api.samples import iris_model, people_model
from tests.servers import serve


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server with a training worker, and the models `flowers` (three classes) and `people` (named, mixed)."""
    with serve(tmp_path_factory.mktemp("server")) as running:
        running.upload("flowers", iris_model(probability=True))
        running.upload("people", people_model())
        yield running


@pytest.fixture
def http(server):
    return server.http
