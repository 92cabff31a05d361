import pytest

from ntlstream.training.suite import train
from tests.plants import small_plant


@pytest.fixture(scope="session")
def quick_config(small_config):
    """Of the suite, it trains only LNT."""
    return small_config.trained_with(members=["lnt"])


@pytest.fixture(scope="session")
def quick_bundle(quick_config):
    """Trained on `small_plant`."""
    return train(small_plant(2000, 0), quick_config)
