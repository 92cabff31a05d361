"""The health alert that says why a model that an operator asked for did not become active.

It is stored with the model, so `status` shows it at once. The daemon sends it, as it sends any
open alert that a channel lacks.
"""

from dataclasses import replace

from ntlstream.records import Alert
from ntlstream.store import alerts, outbox
from ntlstream.store.database import Database
from ntlstream.system.clock import now

KIND = "model_refused"


def tell(db: Database, plant: str, version: str, reason: str) -> None:
    summary = f"New model {version} was refused, and the active one stays. {reason}"
    alert = Alert.of_health(plant, KIND, now(), summary, (version,))
    if earlier := standing(db):
        about = tuple(dict.fromkeys([*earlier.about, version]))
        alert = replace(earlier, summary=summary, about=about, revision=earlier.revision + 1)
    alerts.save(db, alert)


def end(db: Database) -> None:
    if alert := standing(db):
        alerts.save(db, ending := alerts.ended(alert, now()))
        outbox.queue(db, ending, ())


def standing(db: Database) -> Alert | None:
    return next(iter(alerts.firing(db, KIND)), None)
