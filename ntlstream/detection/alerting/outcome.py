"""What became of alerts during one step."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from ntlstream.config.schema import Config
from ntlstream.records import Alert, Resolution


@dataclass(frozen=True)
class Outcome:
    alerts: dict[str, Alert] = field(default_factory=dict)  # the latest state of each, by id
    notices: list[Alert] = field(default_factory=list)

    def then(self, later: "Outcome") -> "Outcome":
        return Outcome(self.alerts | later.alerts, self.notices + later.notices)

    def tell(self, alert: Alert) -> Alert:
        """The next revision, which the channels get."""
        told = self.alerts[alert.id] = replace(alert, revision=alert.revision + 1)
        self.notices.append(told)
        return told

    def close(self, alert: Alert, ended_at: int, why: Resolution) -> Alert:
        return self.tell(replace(alert, state="resolved", ended_at=ended_at, resolution=why))


def caused_by(alert: Alert, tags: Iterable[str], config: Config) -> Alert:
    causes = dict(alert.causes) | {tag: config.tag(tag).area for tag in tags}
    return replace(alert, causes=tuple(causes.items()))


def new_alert(
    config: Config, kind: str, start: int, tick: int, model: str | None, apart: str = ""
) -> Alert:
    """Its id follows from the plant, its kind and its start, so a replay gives the same one.

    `apart` tells it from another that may start at the same tick.
    """
    name = hashlib.sha256(f"{config.plant}\0{kind}\0{start}{apart}".encode()).hexdigest()[:10]
    return Alert(name, config.plant, kind, "firing", start, tick, None, 0, (), model, revision=0)
