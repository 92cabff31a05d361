from ntlstream.store import state
from ntlstream.store.database import writing
from tests.stored import firing, made_up_step


def test_the_log_stays_small_though_every_commit_has_a_notice(intake, monkeypatch):
    monkeypatch.setattr(state, "_LOG_PAGES", 20)
    with writing(intake) as db:
        for number in range(100):
            step = made_up_step(notices=[firing(f"a{number}")])
            state.commit(db, state.Checkpoint({"p": number}, b"", None), [step], (), synced=False)
        assert (intake.state_dir / "state.db-wal").stat().st_size < 200 * 4096
