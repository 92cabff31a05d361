"""Judges from the worker's reports whether the plant is being watched.

- Times named `now` are seconds on a monotonic clock. Event time plays no part, so a replay from
  years ago is as healthy as live data.
- A problem must last a while before it counts, and be gone a while before it ends, so that no
  alert chatters.
- Until there is evidence either way, a kind is left out of the findings. So a restart does not end
  a health alert.
- How long each problem has lasted is stored with the vitals. So restarts do not hide one either.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ntlstream.config.schema import Config
from ntlstream.daemon.health.findings import Finding, Findings, listed
from ntlstream.daemon.plant.worker import Progress
from ntlstream.records import SenderTrouble, Status, Step
from ntlstream.store.vitals import TroubleDurations
from ntlstream.times import MINUTE, SECOND, format_duration

LASTS_SECONDS = 60.0
GONE_SECONDS = 120.0
MOST_SENDERS = 3  # in one message
LONG_SECONDS = 300.0  # for a backlog, of which a little is normal


def no_data_seconds(config: Config) -> float:
    """How long the plant may go without a row before that is `no_data`."""
    lateness = config.source.lateness if config.source else 0
    least = 10 * MINUTE if config.by_exception else MINUTE
    return (config.health.no_data_after or max(least, 3 * config.period + lateness)) / SECOND


def _check_model(progress: Progress) -> Finding | None:
    if progress.damage is None:
        return None
    meanwhile = f"The active model does not load, so {progress.model_version} watches the plant."
    return Finding(f"{meanwhile} {progress.damage}", ("model",))


def _in_words(trouble: SenderTrouble) -> str:
    span = format_duration(max(round(trouble.span / MINUTE) * MINUTE, 0) or trouble.span)
    sender = f"sender of {listed(trouble.tags)} (on {trouble.partition})"
    return {
        "awaited": f"Rows wait for the {sender}, which may yet send what it has missed.",
        "behind": f"The {sender} is {span} behind: check its clock, unless it is resending.",
        "ahead": f"The {sender} is {span} ahead: check its clock.",
        "silent": f"The {sender} has been silent for {span}, far longer than is its habit.",
    }[trouble.kind]


class Symptoms:
    def __init__(
        self, config: Config, now: float, watched_for: float, durations: TroubleDurations
    ) -> None:
        """`watched_for` is how much longer the last run's newest row counts as proof of health.

        A slow plant's next row may be an hour away, and it is not unhealthy until then.
        """
        self._config, self._no_data_seconds = config, no_data_seconds(config)
        self.watched_until = now + min(watched_for, self._no_data_seconds)
        self.progress: Progress | None = None
        self._started_at = self._caught_up_at = now
        self._reported_at = now - durations.stall
        self._row_at = now - durations.silence
        self._store_failure: tuple[float, str] | None = None  # since when, and why
        self._newest: Status | None = None
        self._missing_since = {tag: self._row_at - age for tag, age in durations.missing.items()}
        self._stale_since = None if durations.staleness is None else now - durations.staleness
        self._stale_at = now
        self._unseen = durations.unseen
        self._senders: tuple[SenderTrouble, ...] = ()
        self._awaited_for = 0.0  # since the last row
        self._seen_at: dict[str, float] = {}  # when each kind was last found

    def record(self, progress: Progress, now: float) -> None:
        if progress.outdated or (self.progress and self.progress.outdated):
            self._pause(now - max(self._reported_at, self._started_at))
            self.watched_until = now
        elif self._awaits_a_sender:  # rows are held back, which for a while is no lack of data
            excused = min(now - self._reported_at, LONG_SECONDS - self._awaited_for)
            self._row_at, self._awaited_for = self._row_at + excused, self._awaited_for + excused
        self.progress, self._reported_at = progress, now
        self._senders = tuple(self._that_matter(progress))
        if progress.caught_up:
            self._caught_up_at = now
        if progress.heard or progress.caught_up:
            self._row_at, self._unseen = self._row_at - self._unseen * (not progress.heard), 0
        for step in progress.steps:
            if len(step.rows):
                self._record_rows(step, progress.model_tags, now)

    def _that_matter(self, progress: Progress) -> Iterator[SenderTrouble]:
        """A silent sender may be retired, so only its tags that are watched count."""
        for each in progress.senders:
            tags = each.tags
            if each.kind == "silent" and (watched := set(progress.model_tags)):
                tags = tuple(tag for tag in tags if tag in watched or self._has_limits(tag))
            if tags:
                yield replace(each, tags=tags)

    def _has_limits(self, tag: str) -> bool:
        return any(limit is not None for limit in self._config.tag(tag).limits)

    @property
    def _awaits_a_sender(self) -> bool:
        return any(each.kind == "awaited" for each in self._senders)

    def _pause(self, seconds: float) -> None:
        """Time in which input was not asked for says nothing about the data."""
        self._row_at += seconds
        self._missing_since = {tag: at + seconds for tag, at in self._missing_since.items()}
        self._stale_at += seconds
        if self._stale_since is not None:
            self._stale_since += seconds

    def _record_rows(self, step: Step, tags: tuple[str, ...], now: float) -> None:
        self._row_at, self._newest = now, Status(step.scores.status[-1])
        self._awaited_for = 0.0
        missing = np.isnan(step.rows.with_tags(tags).values)
        self._missing_since = {
            tags[n]: self._missing_since.get(tags[n], now) if missing[:, n].all() else now
            for n in missing[-1].nonzero()[0].tolist()
            if self._newest != Status.STOPPED  # instruments may be switched off with the plant
        }
        sound = self._newest in (Status.OK, Status.STOPPED)
        self.watched_until = now + self._no_data_seconds if sound else now
        if sound:
            self._stale_since = None
        elif (step.scores.status == Status.STALE).any():  # warming up after a gap is no trouble
            self._stale_at = now
            self._stale_since = now if self._stale_since is None else self._stale_since

    def record_store(self, failure: str | None, now: float) -> None:
        since = self._store_failure[0] if self._store_failure else now
        self._store_failure = (since, failure) if failure else None

    def durations(self, now: float) -> TroubleDurations:
        return TroubleDurations(
            now - self._reported_at,
            max(self._reported_at, self._started_at) - self._row_at,  # not while it was stalled
            None if self._stale_since is None else self._stale_at - self._stale_since,
            {tag: self._row_at - since for tag, since in self._missing_since.items()},
            self._unseen + now - max(self._reported_at, self._started_at),
        )

    def trouble(self) -> str | None:
        if self._store_failure:
            return self._store_failure[1]
        return (self.progress and self.progress.trouble) or self._of_senders() or None

    def _of_senders(self) -> str:
        return " ".join(map(_in_words, self._senders[:MOST_SENDERS]))

    def status(self, now: float) -> str:
        failing_since = self._store_failure[0] if self._store_failure else now
        if now - min(self._reported_at, failing_since) > LASTS_SECONDS:
            return "stalled"
        if self.progress and self.progress.outdated:
            return "upgrading"
        if now - self._row_at > self._no_data_seconds:
            return "no_data"
        if now - max(self._caught_up_at, self._row_at) > LASTS_SECONDS:
            return "cut_off"
        if self._newest is None:
            watched = self._caught_up_at > self._started_at and now < self.watched_until
            return "ok" if watched else "waiting_for_data"
        if self._newest == Status.OK and (now - self._caught_up_at > 10 or self._awaits_a_sender):
            return "catching_up"
        return "plant_stopped" if self._newest == Status.STOPPED else self._newest.name.lower()

    def findings(self, now: float) -> Findings:
        status = self.status(now)
        if status == "stalled":
            cause = self._store_failure[1] if self._store_failure else "Check its disk and its log."
            return {"stalled": Finding(f"The daemon is stuck or cannot store. {cause}")}
        found: Findings = {}
        if self.progress and not self._store_failure:
            found["stalled"] = None
        if self.progress:
            found["damaged_state"] = _check_model(self.progress)
        if status == "upgrading":
            if now - self._started_at > LASTS_SECONDS:
                found["falling_behind"] = Finding(
                    "The plant is not watched yet: its model is from an earlier release, and has "
                    "to be trained anew. Input waits, and is scored afterwards.",
                    ("upgrade",),
                )
            return found
        server, suspects = self._config.terms.server, self._config.terms.suspects
        if status == "no_data":
            quiet = format_duration(self._no_data_seconds * SECOND)
            found["no_data"] = Finding(
                f"No data for over {quiet}: the plant is not being watched, and open anomaly "
                "alerts stay open. "
                + (self.trouble() or f"Check {suspects} and `ntlstream rejected`.")
            )
            return found
        if now - self._caught_up_at > LONG_SECONDS:
            found["falling_behind"] = Finding(
                f"Nothing can be read from {server}, so the plant is not being watched. "
                + (self.trouble() or f"Check {server} and the log.")
                if status == "cut_off"
                else f"The daemon has not caught up with {server} for 5 minutes, so alerts come "
                f"late. Check {server} and this machine's load."
            )
        elif self._caught_up_at > self._started_at:
            found["falling_behind"] = None
        if self._newest is not None:
            found |= {"no_data": None, **self._check_data(now)}
        return found

    def _check_data(self, now: float) -> Findings:
        """A problem is timed up to the last row that showed it, and not up to `now`."""
        since = self._missing_since
        tags = tuple(tag for tag, at in since.items() if self._row_at - at >= LASTS_SECONDS)
        # Stale rows are told as that, and a stopped plant's gateways may be switched off.
        excused = {"awaited", "silent"} if self._newest == Status.STOPPED else {"awaited"}
        off = [tag for each in self._senders if each.kind not in excused for tag in each.tags]
        why = f" {self._of_senders()}" if off else ""
        lacking = f"No good reading from {listed(tags)}." if tags else ""
        if self._newest != Status.STALE:
            tags = tuple(dict.fromkeys([*tags, *off]))
        if self._stale_since is not None and self._stale_at - self._stale_since >= LASTS_SECONDS:
            self._seen_at["stale"] = self._seen_at["bad_tags"] = now
            which = f" No reading from {listed(tags)}." if tags else ""
            summary = f"Too many tags lack a reading, so the plant is not being watched.{which}"
            return {"stale": Finding(summary + why, tags)}
        found: Findings = {}
        if tags:
            found["bad_tags"] = Finding(
                f"{lacking}{why} The other tags are still watched.".lstrip(), tags
            )
        self._seen_at |= dict.fromkeys(found, now)
        signs = {"stale": self._stale_since is not None, "bad_tags": bool(since or off)}
        for kind, sign in signs.items():
            if not sign and now - self._seen_at.get(kind, self._started_at) >= GONE_SECONDS:
                found[kind] = None
        return found
