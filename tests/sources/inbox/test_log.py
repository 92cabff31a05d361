import os
from contextlib import closing

import pytest

from ntlstream.errors import UserError
from ntlstream.sources.inbox.log import Entry, Inbox, InboxError

SIZE = 8_000  # so segments of 1,000 bytes


def fill(inbox, numbers, size=100):
    for number in numbers:
        entry = Entry([(bytes([number]) * size, b"key", number)], note=b"n%d" % number)
        inbox.append(entry, lambda number=number: b"up to %d" % number)


def read_all(inbox, position=None, most=300):
    numbers, damaged = [], 0
    position = inbox.start if position is None else position
    while position < inbox.end:
        entries, position, skipped = inbox.read(position, most)
        numbers += [number for entry in entries for _, _, number in entry.messages]
        damaged += skipped
    return numbers, damaged


def reopened(inbox, folder):
    inbox.close()
    return closing(Inbox(folder, SIZE))


@pytest.fixture
def inbox(tmp_path):
    with closing(Inbox(tmp_path, SIZE)) as inbox:
        yield inbox


@pytest.mark.parametrize("most", [1, 300, 1 << 20])
def test_it_gives_back_all_in_order_after_reopening(tmp_path, inbox, most):
    fill(inbox, range(30))
    with reopened(inbox, tmp_path) as again:
        assert (again.identity, again.end) == (inbox.identity, inbox.end)
        assert read_all(again, most=most) == (list(range(30)), 0)
        assert again.notes() == [b"up to 23", *(b"n%d" % number for number in range(24, 30))]


def test_a_tail_torn_at_any_byte_is_cut_off_and_written_over(tmp_path, inbox):
    fill(inbox, [1], size=5)
    whole = inbox.end
    fill(inbox, [2], size=5)
    (path,) = tmp_path.iterdir()
    content = path.read_bytes()
    for length in range(whole, len(content)):
        path.write_bytes(content[:length] + bytes(40 * (length % 2)))
        with reopened(inbox, tmp_path) as again:
            fill(again, [3], size=5)
            assert read_all(again) == ([1, 3], 0)


def test_damage_costs_only_its_frame_and_is_reported(tmp_path, inbox):
    fill(inbox, range(5))
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes().replace(b"\2" * 100, b"\2" * 99 + b"x"))
    with reopened(inbox, tmp_path) as again:
        assert read_all(again) == ([0, 1, 3, 4], again.end // 5)


def test_a_payload_that_is_a_frame_does_not_pass_for_one(tmp_path, inbox):
    fill(inbox, [1])
    (path,) = tmp_path.iterdir()
    inbox.append(Entry([(path.read_bytes() + b"and more", None, 2)]), bytes)
    path.write_bytes(path.read_bytes()[:-5])
    with reopened(inbox, tmp_path) as again:
        assert read_all(again) == ([1], 0)


def test_a_missing_segment_is_reported(tmp_path, inbox):
    fill(inbox, range(20))
    sorted(tmp_path.iterdir())[1].unlink()
    numbers, damaged = read_all(inbox)
    assert numbers == [*range(8), *range(16, 20)]
    assert damaged > 800


def test_when_full_it_refuses_and_drops_nothing_until_some_is_released(tmp_path, inbox):
    with pytest.raises(InboxError, match="inbox_size"):
        fill(inbox, range(100))
    kept, _ = read_all(inbox)
    assert kept == list(range(len(kept)))
    assert SIZE - 200 < sum(path.stat().st_size for path in tmp_path.iterdir()) <= SIZE
    inbox.released = position = inbox.end
    fill(inbox, [200])
    assert read_all(inbox, position) == ([200], 0)
    assert len(list(tmp_path.iterdir())) <= 2


def test_a_failed_write_leaves_no_trace(inbox, monkeypatch):
    def half_then_full(file, data, offset, real=os.pwrite):
        real(file, data[: len(data) // 2], offset)
        raise OSError(28, "No space left on device")

    fill(inbox, [1])
    with monkeypatch.context() as patch:
        patch.setattr(os, "pwrite", half_then_full)
        with pytest.raises(InboxError, match="No space left"):
            fill(inbox, [2], size=500)
    fill(inbox, range(3, 20))
    assert read_all(inbox) == ([1, *range(3, 20)], 0)


def test_a_newer_format_is_refused_and_left_alone(tmp_path):
    (path := tmp_path / f"2-{0:014x}-{0:016x}.log").write_bytes(b"later")
    with pytest.raises(UserError, match="newer ntlstream"):
        Inbox(tmp_path, SIZE)
    assert path.read_bytes() == b"later"


def test_it_has_one_writer(tmp_path, inbox):
    with pytest.raises(InboxError, match="still in use"):
        Inbox(tmp_path, SIZE)
