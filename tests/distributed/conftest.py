import pytest

from tests.distributed.clusters import started


@pytest.fixture(scope="module", params=["cpu", "emulated", "cuda"])
def client(request):
    """Three workers. With a GPU, two share it and one has none."""
    with started(request.param, is_pascal=request.config.getoption("pascal")) as client:
        client.devices = "cpu" if request.param == "cpu" else "cpu and cuda"
        yield client
