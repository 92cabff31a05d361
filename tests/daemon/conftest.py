import pytest

from tests.daemon.fleet import Fleet


@pytest.fixture
def fleet(tmp_path, receiver):
    fleet = Fleet(tmp_path, receiver)
    yield fleet
    fleet.stop()
