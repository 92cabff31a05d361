"""One open anomaly: the tags that it explains, and the evidence that it has gathered."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from ntlstream.config.schema import Config
from ntlstream.detection.alerting.attribution import Explainer
from ntlstream.detection.alerting.viterbi import Viterbi
from ntlstream.detection.stored import stored
from ntlstream.records import Alert, Evidence
from ntlstream.times import MINUTE

LISTED = 6  # tags by their share; the newest few that joined come on top of these
_JOINED_LISTED = 3
_EARLY = 32  # ticks. What comes later is more often an effect than the cause, and counts for less
_ECHO = 0.3  # of its evidence counts for a tag that the alert's own tags explain
_FIRST = 2  # times its evidence counts for the tag that explained the others best
_LEAST = 0.02  # of the leading tag's evidence. In a long alert, any tag gathers less by chance
_CALM_TIMES = 4  # explanations in a row, after which a tag is watched by itself again
_CALM = 1.0  # nats
_CLOSELY, _FEWEST_TICKS, _MOST_TICKS = 15 * MINUTE, 32, 96


@dataclass
class Blame:
    """What speaks against one tag for one reason."""

    evidence: Evidence = stored("evidence")  # at its peak
    peak: float = stored("peak")
    total: float = stored("total", 0.0)


@dataclass
class Anomaly:
    alert: Alert = stored("alert")
    # The tags that are set aside for it, each with the explanations that it has been calm for.
    tags: dict[str, int] = stored("tags")
    viterbi: Viterbi = stored("viterbi")
    last_anomalous: int = stored("last_anomalous")
    grew_at: int = stored("grew_at")  # when a tag last joined
    explained_at: int = stored("explained_at")
    told_at: int = stored("told_at")
    watched: int = stored("watched", 0)  # time with a score since it opened
    limit_at: int | None = stored("limit_at", None)  # when a tag was last past its limit
    untold: bool = stored("untold", False)  # tags have joined that the channels do not know of
    by_this_model: bool = stored("by_this_model", True)  # the active model finds it anomalous too
    # For each tag, the highest scores at which it has opened other anomalies while this one stood.
    beside: dict[str, list[float]] = stored("beside", {})
    blames: list[Blame] = stored("blames", [])

    @property
    def past_limit(self) -> set[str]:
        return _past_limit(self.blames)

    def explain(self, explainer: Explainer, row: int, period: int) -> None:
        """Adds a row's evidence."""
        tags, strengths = explainer.rows.tags, explainer.strengths(row)
        columns = {tag: column for column, tag in enumerate(tags)}
        own = [(columns[tag], strengths[columns[tag]]) for tag in self.tags if tag in columns]
        age = (self.explained_at - self.alert.detected_at) / period
        found = dict(explainer.suspects(row)) | dict(own)
        blamed = [column for column, strength in found.items() if strength > _CALM]
        if not self.blames:
            blamed = list(dict.fromkeys([*list(found)[:1], *blamed]))
        known = {(each.evidence.tag, each.evidence.reason): each for each in self.blames}
        for column, item in zip(blamed, explainer.evidence(row, blamed), strict=True):
            weight: float = _FIRST if item.tag == next(iter(self.tags), None) else 1
            weight *= (1 if item.tag in self.tags else _ECHO) * _EARLY / max(age, _EARLY)
            self._blame(known.get((item.tag, item.reason)), item, float(found[column]), weight)
        for column, strength in own:
            tag = tags[column]
            self.tags[tag] = 0 if strength > _CALM else self.tags[tag] + 1
            if self.tags[tag] >= _CALM_TIMES and len(self.tags) > 1:
                del self.tags[tag]
        self.alert = replace(self.alert, evidence=ranked(self.blames, self.tags))

    def _blame(
        self, blame: Blame | None, evidence: Evidence, strength: float, weight: float
    ) -> None:
        if blame is None:
            self.blames.append(blame := Blame(evidence, strength))
        # A clear step up, so that the last bits of a steady score do not pick the tick.
        elif strength > 1.05 * blame.peak:
            blame.peak = strength
            blame.evidence = replace(evidence, moved_at=blame.evidence.moved_at)
        blame.total += strength * weight + 1e-9


def closely(config: Config) -> int:
    """A fault reaches other tags within about this time."""
    return min(max(_CLOSELY, _FEWEST_TICKS * config.period), _MOST_TICKS * config.period)


def _past_limit(blames: list[Blame]) -> set[str]:
    return {each.evidence.tag for each in blames if each.evidence.reason == "limit"}


def ranked(blames: list[Blame], own: Collection[str]) -> tuple[Evidence, ...]:
    """Each tag under the reason that has held for it most, or under a passed limit."""
    by_tag: dict[str, list[Blame]] = {}
    for blame in blames:
        by_tag.setdefault(blame.evidence.tag, []).append(blame)
    totals = {tag: sum(each.total for each in its) for tag, its in by_tag.items()}
    limits, newest = _past_limit(blames), list(own)[-_JOINED_LISTED:]
    order = sorted(totals, key=lambda tag: (tag not in limits, -totals[tag]))
    listed = [
        tag
        for tag in order[:LISTED] + [tag for tag in order[LISTED:] if tag in newest]
        if tag in own or tag in limits or totals[tag] >= _LEAST * totals[order[0]]
    ]
    moved_at = {tag: min(each.evidence.moved_at for each in by_tag[tag]) for tag in listed}
    first, total = min(listed, key=moved_at.__getitem__, default=None), sum(totals.values())
    return tuple(
        replace(
            max(by_tag[tag], key=lambda b: (b.evidence.reason == "limit", b.total)).evidence,
            share=round(totals[tag] / total, 3),
            moved_at=moved_at[tag],
            moved_first=tag == first,
        )
        for tag in listed
    )
