import dask
import pytest

from tests.cluster.clusters import started


@pytest.fixture(scope="module", autouse=True)
def default_scheduler():
    """Clients that close out of order would leave later tests with a scheduler that is gone."""
    with dask.config.set(scheduler=None):
        yield


@pytest.fixture(scope="module", params=["cpu", "emulated", "cuda"])
def client(request):
    """Three workers. With a GPU, two share it and one has none."""
    with started(request.param) as client:
        client.devices = "cpu" if request.param == "cpu" else "cpu and cuda"
        yield client
