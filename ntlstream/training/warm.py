"""When a retraining may go on from the active model, and how little it then has to do.

Such a *warm* round still fits the profile, the guards and the level anew. It takes over the
networks' weights and the latent labels, which are much of the work of training from nothing. Its
sample is as large: with 89,000 rows for 211,000, a simulated plant caught 10 attacks and not 12.
"""

import hashlib
import json
from collections.abc import Sequence

from ntlstream.config.calculated import definitions
from ntlstream.config.schema import Config
from ntlstream.detection.bundle import Bundle, Origin
from ntlstream.records import Label, taken_back
from ntlstream.training.history.told import Told

SHARE = 1 / 8  # of the steps and the injected faults that training from nothing takes
LEARNING_RATE = 3e-3  # low enough that so few steps keep what the networks know
TRIAL_RUNS = 3  # enough to show that the networks still earn the weights that they had


def settings_digest(config: Config) -> str:
    """Of the settings that decide what is learned."""
    tags = {
        tag: (own.kind, own.role, own.area)
        for tag, own in config.tags.items()
        if own.kind or own.area or own.role == "input"
    }
    training = config.training.model_dump(include={"strategy", "contamination", "members", "seed"})
    runs = {area: (run.when.text, run.grace) for area, run in config.runs.items()}
    settings = config.period, training, tags, runs, definitions(config)
    return hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()[:16]


def can_go_on(
    active: Bundle, config: Config, tags: Sequence[str], told: Told, labels: Sequence[Label]
) -> bool:
    """Only if all that is new is time: nothing that it has learned has been put in doubt."""
    origin = active.origin
    vouched = {(first, last) for first, last, _ in origin.vouched}
    normal = {(each.start, each.end) for each in labels if each.verdict == "normal"}
    confirmed = [(each.start, each.end) for each in labels if each.verdict == "fault"]
    return (
        active.settings == settings_digest(config)
        and set(tags) - set(told.dropped) == set(active.tags)
        and told == Told().after(origin)
        and not origin.cut_short
        and not taken_back(origin.vouched, origin.confirmed, labels)
        and not has_learned_a_fault(origin, confirmed)
        and not any(origin.start <= last for _, last in normal - vouched)
    )


def has_learned_a_fault(origin: Origin, confirmed: Sequence[tuple[int, int]]) -> bool:
    """Whether it rests on time that has since been called a fault."""
    return any(span not in origin.confirmed and span[0] <= origin.end for span in confirmed)
