from pathlib import Path

import pytest

from ntlstream.config.load import load_config
from ntlstream.config.schema import Config, Training

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("path", sorted((ROOT / "configs").glob("*.yaml")), ids=lambda p: p.name)
def test_the_settings_that_ship_load(path):
    assert load_config(path).plant


def test_the_reference_names_every_setting():
    reference = (ROOT / "docs" / "settings.md").read_text()
    names = [*Config.model_fields, *Training.model_fields]
    assert [name for name in names if f"`{name}" not in reference] == []
