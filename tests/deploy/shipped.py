"""The files under deploy/, and the programs that check them."""

import subprocess
from pathlib import Path

from ruamel.yaml import YAML

from tests.peers import installed

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def documents(name):
    return list(YAML(typ="safe").load_all(DEPLOY / name))


def rules():
    (groups,) = documents("prometheus/rules.yml")
    return [rule for group in groups["groups"] for rule in group["rules"]]


def run(program, *arguments, **options):
    """All that it printed, if it succeeded."""
    done = subprocess.run(
        [installed(program), *arguments], capture_output=True, text=True, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr
