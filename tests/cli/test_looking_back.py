"""`note`, `alerts` for a span, and `report`."""

import json

import pytest

from ntlstream.store import journal
from ntlstream.store.database import reading
from ntlstream.times import HOUR, SECOND
from tests.commands import commands
from tests.stored import START, commit, firing, made_up_step, resolved

ALERTS = [
    resolved(firing("a1")),
    firing("b2", at=START + HOUR),
    resolved(firing("c3", at=START + 5 * HOUR)),
]


@pytest.fixture
def run(config_path, intake):
    commit(intake, made_up_step(range(START, START + 100 * SECOND, SECOND), notices=ALERTS))
    return commands(config_path)


def listed(run, *span):
    return {
        each["id"]: each for each in map(json.loads, run("alerts", "--json", *span).splitlines())
    }


@pytest.mark.parametrize(
    ("span", "ids"),
    [
        ("--since 2026-03-02T00:01", "a1 b2 c3"),
        ("--since 2026-03-02T00:02", "b2 c3"),
        ("--until 2026-03-02T00:59", "a1"),
        ("--since 2026-03-02T04:00+01:00 --until 2026-03-02T04:00Z", "b2"),
        ("--since 1m", "b2"),
        ("--until 2020-01-01", ""),
    ],
)
def test_a_span_chooses_the_alerts_that_were_open_in_it(run, span, ids):
    assert list(listed(run, *span.split())) == ids.split()


def test_each_persons_acknowledgement_and_note_is_listed_with_the_verdict(run):
    run("ack", "b2", "--author", "ann")
    assert "by ann" in run("ack", "b2", "--author", "bob", "--note", "valve shut\x1b[2J")
    run(
        "note", "b2", "parts ordered", "--cause", "worn seal", "--work-order", "7", "--author", "cy"
    )
    run("feedback", "b2", "--true")
    alert = listed(run, "--since", "2026-03-02")["b2"]
    assert [each["author"] for each in alert["acknowledgements"]] == ["ann", "bob"]
    assert [each["text"] for each in alert["notes"]] == ["valve shut\x1b[2J", "parts ordered"]
    assert (alert["verdict"], alert["cause"], alert["work_order"]) == ("fault", "worn seal", "7")
    table = run("alerts", "--since", "2026-03-02")
    for words in ("verdict: real fault", "by bob", r": valve shut\x1b[2J", "cause: worn seal"):
        assert words in table


def test_a_cause_is_replaced_or_cleared_and_the_journal_keeps_the_earlier(run, intake):
    run("note", "a1", "--cause", "air", "--work-order", "7")
    run("note", "a1", "--cause", "sand", "--work-order", "7")
    assert listed(run)["a1"]["cause"] == "sand"
    run("note", "a1", "--cause", "")
    assert [listed(run)["a1"][key] for key in ("cause", "work_order")] == [None, "7"]
    with reading(intake) as db:
        assert [each.detail for each in journal.entries(db)] == ["air", "7", "sand", ""]


@pytest.mark.parametrize(
    ("command", "says"),
    [
        ("note a1", "nothing to add"),
        ("note zz hello", "No stored alert"),
        (f"note a1 {'x' * 2001} --cause lost", "over 2000 characters"),
        ("alerts --since yesterday", "is not a time"),
        ("alerts --since 1h --until 2h", "Swap them"),
        ("report --out r.pdf", "ends in .html"),
        ("report --from 1h --to 2h --out r.html", "ends before it starts"),
        ("report --from 2999-01-01 --to 2999-01-02 --out r.html", "in the future"),
        ("report --from 0001-01-01 --out r.html", "Check its year"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_is_explained_and_changes_nothing(
    run, intake, tmp_path, monkeypatch, command, says
):
    monkeypatch.chdir(tmp_path)
    assert says in run(*command.split(), status=1)
    with reading(intake) as db:
        assert journal.entries(db) == []
    assert not list(tmp_path.glob("r.*"))


def test_the_report_holds_the_spans_alerts_and_what_was_done_about_them_later(run, tmp_path):
    run("note", "a1", "<script>x</script>", "--author", "<b>ann")
    out = tmp_path / "reports" / "shift.html"
    run("report", "--from", "2026-03-02T00:00", "--to", "2026-03-02T05:00", "--out", out)
    page = out.read_text()
    assert [f">{name}<" in page for name in ("a1", "b2", "c3")] == [True, True, False]
    assert "&lt;script&gt;x" in page
    assert not any(markup in page for markup in ("<script", "<b>ann", "http:", "https:"))
