import pytest

from ntlstream.notify import dispatcher


@pytest.fixture(autouse=True)
def _short_delays(monkeypatch):
    monkeypatch.setattr(dispatcher, "FIRST_DELAY", 0.01)
    monkeypatch.setattr(dispatcher, "LOOK_SECONDS", 0.02)
