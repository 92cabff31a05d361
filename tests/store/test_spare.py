import shutil
import sqlite3

import pytest

from ntlstream.store import history
from ntlstream.store.database import StoreError, transaction
from ntlstream.store.spare import Spare
from tests.stored import START, commit, made_up_step


@pytest.fixture
def spare(intake):
    commit(intake)
    spare = Spare(intake)
    spare.keep()
    yield spare
    spare.close()


def test_it_is_opened_once_and_sees_each_commit(intake, spare):
    with spare.reading() as first:
        commit(intake, made_up_step([START]))
    with spare.reading() as second:
        assert (second, history.newest_tick(second)) == (first, START)
        with spare.writing() as other, transaction(other):
            assert other is not first
    spare.close()
    with pytest.raises(sqlite3.ProgrammingError, match="closed"):
        first.execute("SELECT 1")


def test_an_error_is_put_into_words_and_the_next_use_starts_afresh(spare):
    with pytest.raises(StoreError, match="Restore the folder"), spare.reading() as first:
        first.execute("SELECT * FROM nothing")
    with spare.writing() as second, transaction(second):
        assert second is not first


def test_a_removed_file_is_not_read_on(intake, spare):
    commit(intake, made_up_step([START]))
    with spare.reading() as db:
        assert history.newest_tick(db) == START
    shutil.rmtree(intake.state_dir)
    with spare.reading() as db:
        assert history.newest_tick(db) is None
