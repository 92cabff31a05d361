"""The pages that an operator follows under stress name only what exists."""

import re

import pytest

from ntlstream.cli.main import main
from ntlstream.records import KINDS, PLANT_KINDS
from tests.deploy.shipped import ROOT, rules

DOCS = ROOT / "docs"
PAGES = ("deploy.md", "runbook.md")


def test_the_runbook_covers_each_health_alert_and_rule_and_no_other():
    runbook = (DOCS / "runbook.md").read_text()
    assert sorted(re.findall(r"^\| `([a-z_]+)` \|", runbook, re.MULTILINE)) == sorted(
        set(KINDS) - set(PLANT_KINDS)
    )
    assert sorted(re.findall(r"^\| `(Ntlstream\w+)` \| (\w+)", runbook, re.MULTILINE)) == sorted(
        (rule["alert"], rule["labels"]["severity"]) for rule in rules()
    )


@pytest.mark.parametrize("page", PAGES)
def test_commands_and_their_options_exist(page):
    found = re.findall(
        r"(?:`|bin/|-- |exec ntlstream )ntlstream ([a-z][^`#\n]*)", (DOCS / page).read_text()
    )
    assert found
    for name, *words in map(str.split, found):
        known = {option for each in main.commands[name].params for option in each.opts}
        assert {word for word in words if word.startswith("-")} <= known, name


@pytest.mark.parametrize("page", PAGES)
def test_links_and_paths_lead_somewhere(page):
    text = (DOCS / page).read_text()
    for path in re.findall(r"\bdeploy/[\w/.]*\w", text):
        assert (ROOT / path).exists()
    for file, anchor in re.findall(r"\]\(([^)#:]*)#?([\w-]*)\)", text):
        target = DOCS / (file or page)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in {re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings}
