"""Tells a live plant's senders apart, and decides which of them rows wait for.

A sender is a set of tags: those that have come in one message, or are linked through such
messages. A tag that always comes alone is its own sender. By exception its silence says nothing,
so there the lone tags of one partition count as one sender. A tag that comes on several partitions
does not link those that stay on one, as it may be a field name that two gateways share.

1. Rows do not wait for a sender while the plant's time runs like the wall clock.
2. When it races, as when a gateway resends a backlog, rows wait for each sender that was being
   heard until then, and for any new one whose rows are still open.
3. That wait ends after `PATIENCE` with nothing to read, unless the sender is gaining on the wall
   clock, or keeps sending from only a little behind. A sender that skips to the present may yet
   send what lies between, so that does not end the wait.
4. A sender whose stamps stay behind or ahead for as long is in trouble, and is reported. If its
   offset is small, it is reported after `STEADY`.
5. A sender is punctual from when its stamps agree with the wall clock until they run ahead of it.
"""

from collections.abc import Collection, Iterator

import msgspec
import numpy as np

from ntlstream.config.schema import Config
from ntlstream.records import Flags, Ints, Polled, SenderTrouble
from ntlstream.stream.cells import NEVER, Cells, newest_before
from ntlstream.stream.watermark import Margins
from ntlstream.times import MINUTE, SECOND

PATIENCE = MINUTE  # gateways that lose one link come back within seconds of each other
GAINING = 1.5  # times as fast as the wall clock
OFF_POLLS = 3  # a straggler or two is no wrong clock
STEADY = 3 * MINUTE  # an offset that lasts so long is no resend
RETIRED_AFTER = 30 * MINUTE  # of silence, or the lag if that is longer: its offset is forgotten

# What is known of each tag. From `reached` on, the tags of one sender have the same values.
_TAG = np.dtype(
    [
        ("partition", "<i8"),  # an index into `_Plant.partitions`; -1 until it is heard
        ("roams", "<i8"),  # whether it has come on more than one
        ("group", "<i8"),  # the first column among the tags that it is linked with
        ("sent", "<i8"),  # its newest stamp in this poll, but for those that are ahead
        ("ahead", "<i8"),  # its newest stamp in this poll that was too far ahead to be believed
        ("reached", "<i8"),  # the sender's newest stamp at the last poll
        ("interval", "<i8"),  # about the longest of its recent steps from stamp to stamp
        ("punctual", "<i8"),
        ("patience", "<i8"),  # how much longer rows wait for it
        ("renewed", "<i8"),  # `reached` when its patience was last full
        ("offset", "<i8"),  # of its stamps from the plant's time, if they are off
        ("off_for", "<i8"),
        ("off_polls", "<i8"),
        ("quiet_for", "<i8"),  # since it last sent a stamp that was off
    ]
)
_UNHEARD = np.array([(-1, 0, 0, NEVER, NEVER, NEVER, 0, 0, 0, 0, 0, 0, 0, 0)], _TAG)


class _Plant(msgspec.Struct):
    partitions: list[str] = []
    allowance: int = 0  # how far the plant's time may advance before it counts as racing
    allowed_at: int = 0  # by the wall clock
    front: int = NEVER  # the newest stamp at the last poll
    time: int = NEVER  # the same, but not past a wall clock that a sender vouches for
    any_punctual: bool = False
    in_step: bool = True  # no sender is awaited or off


class SendersState(msgspec.Struct):
    plant: _Plant
    tags: bytes


class Senders:
    def __init__(self, config: Config, margins: Margins) -> None:
        self._by_exception, self._margins = config.by_exception, margins
        self._burst = max(margins.lateness, 2 * margins.period + 5 * SECOND)
        self._recent = max(self._burst, config.age_limit(""))
        self._slack = max(margins.lateness, margins.period)  # rows allow for so much anyway
        self._plant, self._tags = _Plant(), np.empty(0, _TAG)
        self._labels: Ints | None = None
        self._witnesses: list[tuple[Ints, Ints]] | None = None  # found anew with the labels
        self._heard = False  # whether this poll brought anything
        self._placed: dict[str, Ints] = {}  # each partition's columns in its last readings

    def widen(self, width: int) -> None:
        added = _UNHEARD.repeat(width - len(self._tags))
        added["group"] = np.arange(len(self._tags), width)
        self._tags, self._labels = np.concatenate([self._tags, added]), None

    def snapshot(self) -> SendersState | None:
        return SendersState(self._plant, self._tags.tobytes()) if self._plant.partitions else None

    def restore(self, state: SendersState, columns: Ints) -> None:
        """`columns` has each stored tag's column now, or -1."""
        stored = np.frombuffer(state.tags, _TAG)[columns >= 0]
        self._plant, self._heard, columns = state.plant, True, columns[columns >= 0]
        self._tags[columns] = stored
        self._tags["group"][columns] = _first_of_each(stored["group"], columns)
        self._labels = None

    @property
    def labels(self) -> Ints:
        """Each tag's sender, as the first of its columns."""
        if self._labels is None:
            labels, partition = self._tags["group"].copy(), self._tags["partition"]
            if self._by_exception:
                # If tags move between partitions, those tell nothing about senders.
                lone, fixed = np.flatnonzero(self._is_lone), not self._tags["roams"].any()
                labels[lone] = _first_of_each(partition[lone] * fixed, lone)
            self._labels, self._witnesses = labels, None
        return self._labels

    @property
    def is_live(self) -> Flags:
        """The tags that a live source has sent."""
        return np.asarray(self._tags["partition"] >= 0)

    @property
    def _is_lone(self) -> Flags:
        group = self._tags["group"]
        return np.asarray((np.bincount(group)[group] == 1) & self.is_live)

    @property
    def any_punctual(self) -> bool:
        return self._plant.any_punctual

    def with_witnesses(self) -> list[tuple[Ints, Ints]]:
        """Each sender of several tags, and the tags whose readings show that it may be alive.

        Lone tags may be from any gateway on their topic, which can spread them over partitions.
        """
        if self._labels is None or self._witnesses is None:
            self._witnesses = list(self._find_witnesses(self.labels))
        return self._witnesses

    def _find_witnesses(self, labels: Ints) -> Iterator[tuple[Ints, Ints]]:
        if not len(live := np.flatnonzero(self.is_live)):
            return
        labels, lone = labels[live], self._is_lone
        topics = np.array([name.rpartition("/")[0] for name in self._plant.partitions])
        topic = np.unique(topics, return_inverse=True)[1][self._tags["partition"][live]]
        for label in np.flatnonzero(np.bincount(labels) > 1).tolist():
            own = labels == label
            yield live[own], live[np.isin(topic, topic[own]) if lone[label] else own]

    def knows(self, partition: str) -> bool:
        """Whether live readings have come on it."""
        return partition in self._plant.partitions

    def carried_by(self, partition: str) -> Ints:
        if not self.knows(partition):
            return np.empty(0, np.int64)
        return np.flatnonzero(self._tags["partition"] == self._plant.partitions.index(partition))

    def link(self, columns: Ints) -> None:
        group = self._tags["group"]
        if len(set(group[columns].tolist())) < 2:
            return
        fixed = columns[self._tags["roams"][columns] == 0]
        if len(linked := set(group[fixed if len(fixed) else columns].tolist())) > 1:
            group[np.isin(group, list(linked))], self._labels = min(linked), None

    def place(self, partition: str, columns: Ints) -> None:
        """Notes that these tags have come on this partition."""
        if self._placed.get(partition) is columns:
            return
        if not self.knows(partition):
            self._plant.partitions.append(partition)
        number, known = self._plant.partitions.index(partition), self._tags["partition"]
        if (moved := known[columns] != number).any():
            self._tags["roams"][columns[moved]] |= known[columns[moved]] >= 0
            known[columns], self._labels, self._placed = number, None, {}
        self._placed[partition] = columns

    def hear(self, cells: Cells, ahead: bool = False) -> None:
        field = self._tags["ahead" if ahead else "sent"]
        newest = field.copy()  # `at` is several times faster on a contiguous array
        np.maximum.at(newest, cells.column, cells.stamp if ahead else self._without_skips(cells))
        field[:], self._heard = newest, True
        self._plant.in_step &= not ahead

    def newest_before(self, cells: Cells) -> Ints:
        """For each reading, the newest stamp that its sender had sent before it."""
        return self._newest_before(cells.column, self._without_skips(cells))

    def _newest_before(self, columns: Ints, stamps: Ints) -> Ints:
        known = self._by_sender(np.maximum(self._tags["reached"], self._tags["sent"]))
        return newest_before(self.labels[columns], stamps, known)

    def _without_skips(self, cells: Cells) -> Ints:
        """The stamps, with `NEVER` where an awaited sender skips over its gap to the present."""
        tags, plant = self._tags, self._plant
        if plant.in_step:
            return cells.stamp
        present = max(plant.time - self._burst, plant.allowed_at - self._margins.lag)
        skips = (tags["patience"][cells.column] > 0) & (cells.stamp >= present)
        if skips.any():
            before = self._newest_before(cells.column, np.where(skips, NEVER, cells.stamp))
            skips &= before < present - np.maximum(2 * tags["interval"][cells.column], self._recent)
        return np.where(skips, NEVER, cells.stamp)

    @property
    def ceiling(self) -> int:
        """Rows after this instant wait for a sender."""
        if self._plant.in_step:
            return -NEVER
        reached = self._tags["reached"][self._tags["patience"] > 0]
        return int(reached.min()) - self._margins.lateness - 1 if len(reached) else -NEVER

    def give_up(self) -> None:
        self._tags["patience"] = 0

    def end_poll(self, poll: Polled, idle: Collection[str], closed: int) -> dict[str, int]:
        """Returns the newest stamp of each partition that a lagging sender must not hold back."""
        tags, plant, margins = self._tags, self._plant, self._margins
        if plant.in_step and not self._heard:
            return {}
        front_before, self._heard = plant.front, False
        stated = None if plant.in_step else self._stated(poll.now)
        earliest, latest = min(stamps := tags["sent"].tolist(), default=0), max(stamps, default=0)
        plant.front = max(plant.front, latest)
        racing = self._is_racing(plant.front - front_before, poll.now)
        if plant.in_step and earliest == plant.front:  # the usual case: whole rows
            tags["reached"], tags["sent"], plant.time = earliest, NEVER, earliest
            if earliest > poll.now + margins.skew:
                tags["punctual"] = plant.any_punctual = False
            elif earliest >= poll.now - margins.lag and poll.caught_up:
                tags["punctual"] = plant.any_punctual = True
            return {}
        sent, before = self._by_sender(tags["sent"]), self._by_sender(tags["reached"])
        tags["reached"] = reached = np.maximum(before, sent)
        stated = sent if stated is None else stated
        behind = [name not in poll.caught_up and name not in idle for name in plant.partitions]
        unread = self._by_sender(np.array([*behind, False], np.int64)[tags["partition"]])
        elapsed = poll.elapsed * (1 - unread)
        tags["punctual"][(stated >= poll.now - margins.lag) & (unread == 0)] = True
        tags["punctual"][stated > poll.now + margins.skew] = False
        plant.any_punctual = bool(tags["punctual"].any())
        # If one sender agrees with the wall clock, those that are ahead of it are wrong.
        plant.time = min(plant.front, poll.now) if plant.any_punctual else plant.front
        missed = np.where(
            before == NEVER, reached > closed, racing and self._was_current(before, front_before)
        )
        stepped = (reached > before) & (before > NEVER)
        tags["interval"][stepped] = np.maximum(reached - before, tags["interval"] // 2)[stepped]
        near = reached >= plant.time - margins.lag
        self._wait(missed, near & (reached > before), elapsed)
        self._time_offsets(stated, elapsed)
        tags["sent"] = tags["ahead"] = NEVER
        plant.in_step = not (tags["patience"].any() or tags["off_polls"].any())
        lagging = set(tags["partition"][(sent > NEVER) & ~near & (tags["patience"] == 0)].tolist())
        return {
            plant.partitions[number]: int(reached[tags["partition"] == number].max())
            for number in lagging - {-1}
        }

    def _stated(self, now: int) -> Ints:
        """Each sender's time by its own clock. One that is a little ahead has sent up to `now`."""
        tags, margins = self._tags, self._margins
        sent, ahead = self._by_sender(tags["sent"]), self._by_sender(tags["ahead"])
        early = (ahead > now + margins.skew) & (ahead <= now + margins.early)
        tags["sent"][early & (sent < now)] = now
        return np.where(early | (sent == NEVER), ahead, sent)

    def _was_current(self, reached: Ints, front: int) -> Flags:
        """Whether it had just been heard, or was heard in its usual time and is now overdue."""
        interval = self._tags["interval"]
        usual = reached >= front - np.maximum(2 * interval, self._margins.lag)
        overdue = reached < self._plant.front - interval - self._recent
        return np.asarray((reached >= front - self._recent) | (usual & overdue))

    def _is_racing(self, advance: int, now: int) -> bool:
        """A short step to the present, after a quiet spell, is no race."""
        plant = self._plant
        allowance = min(plant.allowance + max(now - plant.allowed_at, 0), self._burst)
        if advance:  # only then, so that a quiet plant's snapshot does not change
            plant.allowance, plant.allowed_at = max(allowance - advance, 0), now
        to_the_present = plant.front >= now - self._margins.skew
        return advance > allowance and not (to_the_present and advance < self._recent)

    def _wait(self, missed: Flags, near: Flags, elapsed: Ints) -> None:
        tags = self._tags
        left_behind = tags["reached"] < self._plant.front - self._slack
        awaited = tags["patience"] > 0
        gaining = tags["reached"] - tags["renewed"] >= GAINING * PATIENCE
        renew = np.where(awaited, near | gaining, missed)
        patience = np.where(renew, PATIENCE, np.maximum(tags["patience"] - elapsed, 0))
        tags["patience"] = patience * left_behind
        tags["renewed"][renew] = tags["reached"][renew]

    def _time_offsets(self, stamp: Ints, elapsed: Ints) -> None:
        tags, margins = self._tags, self._margins
        spoke, offset, awaited = stamp > NEVER, stamp - self._plant.time, tags["patience"] > 0
        behind = offset < -np.where(awaited, self._slack, margins.lateness + 2 * margins.period)
        # A clock that is a little fast matters only if it leaves others behind.
        off = spoke & (behind | (offset > (self._slack if awaited.any() else margins.skew)))
        tags["offset"][off] = offset[off]
        lasting = (tags["off_polls"] > 0) & (off | ~spoke)
        tags["quiet_for"] = (tags["quiet_for"] + elapsed) * (lasting & ~spoke)
        lasting &= tags["quiet_for"] < max(RETIRED_AFTER, margins.lag)
        most = np.where(tags["offset"] >= -margins.lag, STEADY, PATIENCE)  # or it may be resending
        tags["off_for"] = np.minimum(tags["off_for"] + elapsed, most) * lasting
        tags["off_polls"] = np.minimum(tags["off_polls"] * lasting + off, OFF_POLLS)

    def troubles(self, names: tuple[str, ...], silent_for: Ints) -> Iterator[SenderTrouble]:
        """Lone tags of one partition with the same trouble are told as one."""
        if self._plant.in_step and not np.count_nonzero(silent_for):
            return
        tags = self._tags
        lag = self._plant.time - tags["reached"]
        awaited = (tags["patience"] > 0) & (lag > self._slack)
        small = (tags["offset"] >= -self._margins.lag) & (tags["offset"] <= self._margins.skew)
        off = tags["off_for"] >= np.where(small | awaited, STEADY, PATIENCE)
        off &= tags["off_polls"] >= OFF_POLLS
        for kind, found, span in (
            ("awaited", awaited & ~off, lag),
            ("behind", off & (tags["offset"] < 0), -tags["offset"]),
            ("ahead", off & (tags["offset"] > 0), tags["offset"]),
            ("silent", ~off & (silent_for > 0), silent_for),
        ):
            if len(columns := np.flatnonzero(found & self.is_live)):
                labels, partition = self.labels[columns], tags["partition"][columns]
                keys = np.where(np.bincount(labels)[labels] > 1, labels, -1 - partition)
                for key in np.unique(keys):
                    own = columns[keys == key].tolist()
                    place = self._plant.partitions[tags["partition"][own[0]]]
                    yield SenderTrouble(
                        kind,  # type: ignore[arg-type]
                        tuple(names[column] for column in own),
                        place,
                        int(span[own].min()),
                    )

    def _by_sender(self, values: Ints) -> Ints:
        """For each tag, the largest value among its sender's tags."""
        largest = np.full(len(values), NEVER)
        np.maximum.at(largest, self.labels, values)
        return largest[self.labels]


def _first_of_each(keys: Ints, columns: Ints) -> Ints:
    """For each column, the lowest that has the same key."""
    first = np.full(int(keys.max(initial=0)) + 1, -NEVER)
    np.minimum.at(first, keys, columns)
    return first[keys]
