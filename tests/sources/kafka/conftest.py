from contextlib import closing

import pytest

from tests.sources.kafka.identity import Provider


@pytest.fixture
def provider():
    with closing(Provider()) as provider:
        yield provider
