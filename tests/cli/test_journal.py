"""Verdicts from the command line are in the journal, as the console's are."""

from click.testing import CliRunner

from ntlstream.cli import review
from ntlstream.cli.main import main
from ntlstream.records import Query
from ntlstream.store import journal, registry, reviews, verdicts
from ntlstream.store.database import reading
from ntlstream.times import MINUTE
from tests.stored import START, commit, firing, made_up_step


def test_each_verdict_names_its_author(config_path, intake, monkeypatch):
    def run(*arguments, author="ann"):
        arguments = [*arguments, "--author", author, "--config", str(config_path)]
        return CliRunner().invoke(main, arguments, input="n\n").exit_code

    commit(intake, made_up_step(notices=[firing("a1")]))
    reviews.create(intake, [Query(START, START + MINUTE, 1.0)], [1.0])
    monkeypatch.setattr(registry, "active_bundle", lambda _: None)
    monkeypatch.setattr(review, "_shown", lambda *_: [])
    assert run("feedback", "a1", "--false", author=" ") == 1
    assert run("feedback", "a1", "--true") == 0
    assert run("feedback", "--maintenance", "--from", "2026-03-01", "--to", "2026-03-02") == 0
    assert run("review") == 0
    with reading(intake) as db:
        assert [each.verdict for each in verdicts.given(db)] == ["fault", "unfit", "normal"]
        assert [(each.author, each.alert_id, each.detail) for each in journal.entries(db)] == [
            ("ann", "a1", "real fault"),
            ("ann", None, "2026-03-01 00:00:00 to 2026-03-02 00:00:00 UTC: maintenance"),
            ("ann", None, "2026-03-02 00:00:00 to 2026-03-02 00:01:00 UTC: normal"),
        ]
