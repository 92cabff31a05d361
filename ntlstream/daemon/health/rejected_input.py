"""The alert that counts input which was not scored.

It goes by the stored counts, and a count is settled only together with the ending of the alert
that states it. So no crash can leave a dropped reading out of every alert.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace

from ntlstream.config.schema import Config
from ntlstream.records import Alert
from ntlstream.store import alerts, outbox, rejections
from ntlstream.store.database import Database, transaction, writing
from ntlstream.system.clock import Clock
from ntlstream.system.throttle import Throttle
from ntlstream.times import HOUR, MINUTE

KIND = "rejected_input"
GATHERS_FOR = MINUTE  # so that a burst is told with its whole count
MANY_LATE = 100  # fewer raise no alert, since they are kept; unless they go on for `CALM`
CALM = 5 * MINUTE
RECURRING = 6 * HOUR  # one that comes back within this time needs as long a calm, not to chatter
RECOUNT_SECONDS = 10.0

_WORDS = {
    "late": "{:,} readings came too late to be scored, and are kept as history",
    "future": "{:,} were dropped for being stamped in the future",
    "unreadable": "{:,} could not be read, and were dropped",
}


def in_words(counts: Mapping[str, int]) -> str:
    return "; ".join(text.format(counts[each]) for each, text in _WORDS.items() if each in counts)


class RejectedInput:
    def __init__(self, config: Config, channels: Collection[str], clock: Clock) -> None:
        self._config, self._channels, self._clock = config, channels, clock
        self._counts: dict[str, int] | None = None  # those that are not settled
        self._began_at = self._changed_at = clock.now()
        self._recounts = Throttle(RECOUNT_SECONDS, clock)

    def review(self, db: Database) -> Alert | None:
        """Stores what is due. Returns the notice that it has queued, if any."""
        now, counts = self._clock.now(), rejections.unsettled(db)
        if counts != self._counts:
            if not self._counts:  # what an earlier run left has been gathering for long enough
                self._began_at = now - GATHERS_FOR * (self._counts is None)
            self._counts, self._changed_at = counts, now
        standing = next(iter(alerts.firing(db, KIND)), None)
        if not counts and standing is None:
            return None
        calm_for, about = abs(now - self._changed_at), tuple(counts)
        summary = f"Some input was not watched: {in_words(counts)}. `ntlstream rejected` says why."
        if standing is None:
            lasting = self._changed_at - self._began_at >= CALM
            if about == ("late",) and counts["late"] < MANY_LATE and not lasting:
                return self._store(None, counts) if calm_for >= MINUTE else None
            if abs(now - self._began_at) < GATHERS_FOR:
                return None
            return self._store(Alert.of_health(self._config.plant, KIND, now, summary, about), {})
        alert = replace(standing, summary=summary) if counts else standing
        if calm_for >= (RECURRING if _has_recurred(db, standing) else CALM):
            return self._store(alerts.ended(alert, now), counts)
        if set(about) - set(standing.about):
            return self._store(replace(alert, about=about, revision=alert.revision + 1), {})
        if alert != standing and self._recounts.allow():
            with writing(self._config) as written, transaction(written):
                alerts.save(written, alert)
        return None

    def _store(self, notice: Alert | None, settled: Mapping[str, int]) -> Alert | None:
        with writing(self._config) as db, transaction(db):
            rejections.settle(db, settled)
            if notice:
                alerts.save(db, notice)
                outbox.queue(db, notice, self._channels)
        if settled:
            self._counts = {}
        return notice


def _has_recurred(db: Database, alert: Alert) -> bool:
    found = db.execute(
        "SELECT 1 FROM alerts WHERE kind = ? AND ended_at BETWEEN ? AND ?",
        (KIND, alert.started_at - RECURRING, alert.started_at),
    )
    return found.fetchone() is not None
