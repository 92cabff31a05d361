import re
import runpy
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parents[2] / "docs/examples").glob("*.py"))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_the_example_finds_its_anomalies(path, capsys):
    found = runpy.run_path(str(path))
    assert min(map(float, re.findall(r"AUC ([\d.]+)", capsys.readouterr().out))) >= 0.9
    if path.stem == "video":
        assert found["with_loe"] > found["without"] + 0.05
    if path.stem == "series":
        assert found["regions"] == [pytest.approx((600, 700), abs=8)]
