import re
import runpy
from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parents[2] / "docs/examples").glob("*.py"))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_the_example_finds_its_anomalies(path, capsys):
    runpy.run_path(str(path))
    assert min(map(float, re.findall(r"AUC ([\d.]+)", capsys.readouterr().out))) >= 0.9
