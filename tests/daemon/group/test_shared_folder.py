"""A group's shared folder when it is away, or will not be changed."""

import asyncio
from pathlib import Path

import pytest

from ntlstream.config.fleet import GroupSettings
from ntlstream.daemon.folder import PlantFile
from ntlstream.daemon.group import membership
from ntlstream.daemon.group.member import GroupMember
from ntlstream.daemon.group.replicator import GroupContext, Replicator
from ntlstream.errors import UserError
from ntlstream.store import backup, shared
from tests.stored import commit, made_up_step


class Trusted(membership.Lease):
    """Kafka accepts each copy at once."""

    accepted = property(lambda self: self.copy, lambda *_: None)


@pytest.fixture
def group(tmp_path, intake):
    commit(intake, made_up_step())
    (tmp_path / "shared").mkdir()
    return GroupSettings(bootstrap_servers=["127.0.0.1:1"], shared_dir=tmp_path / "shared")


def enrol(group, *configs):
    files = {each.plant: PlantFile(Path(), each) for each in configs}
    GroupMember(group, None, list).enrol(files)


def test_nothing_is_written_to_a_bare_mount_point(group, intake):
    partitions, copies = shared.Partitions(group), shared.Copies(group, intake.plant)
    partitions.claim(intake.plant)
    first = copies.take(intake, None)
    group.shared_dir.rename(group.shared_dir.with_name("unmounted"))
    group.shared_dir.mkdir()
    with pytest.raises(UserError, match="Mount it"):
        copies.take(intake, first)
    with pytest.raises(UserError, match="Mount it"):
        partitions.claim("another")
    assert not list(group.shared_dir.iterdir())


def test_a_restore_before_the_first_run_is_not_outdone_by_local_state(group, intake, tmp_path):
    copies = shared.Copies(group, intake.plant)
    wanted = backup.write(intake, tmp_path / "saved")
    copies.offer(intake, tmp_path / "saved")
    enrol(group, intake)
    assert backup.read(copies.offered()[-1]) == wanted


def test_a_plant_whose_state_cannot_be_read_keeps_no_other_out(group, intake, tmp_path):
    odd = intake.model_copy(update={"plant": "odd", "state_dir": tmp_path / ("x" * 300)})
    enrol(group, odd, intake)
    (partitions := shared.Partitions(group)).refresh()
    assert partitions.plants == [intake.plant]


async def test_a_restore_counts_once_even_if_its_files_cannot_be_deleted(
    group, intake, monkeypatch
):
    enrol(group, intake)
    monkeypatch.setattr(shared, "remove", lambda paths: None)  # as with another user's files
    context = GroupContext(group, membership.Membership(group, "", "", list))
    replicator = Replicator(context, Trusted(None), intake.plant)
    await replicator.fetch(intake)
    restored = replicator.lease.copy
    await replicator.fetch(intake)
    assert replicator.lease.copy == restored


async def test_a_restart_does_not_deadlock_with_a_copy_that_waits_its_turn(group, intake):
    enrol(group, intake)
    turns = asyncio.Semaphore(1)
    context = GroupContext(group, membership.Membership(group, "", "", list), urgent=turns)
    replicator = Replicator(context, Trusted(None), intake.plant)
    await replicator.fetch(intake)
    async with turns:  # another plant's copy
        replicator.copy_soon = True
        replicator.copy_if_due()
        restart = asyncio.create_task(replicator.fetch(intake))
        await asyncio.wait([restart], timeout=0.5)
    before = replicator.lease.copy
    async with asyncio.timeout(20):
        await restart
        await replicator.hand_over()
    assert replicator.lease.copy != before
