"""A bundle, in words."""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from ntlstream.config.schema import Config
from ntlstream.detection.alerting.budget import FEWEST_ALERTS
from ntlstream.detection.bundle import Bundle
from ntlstream.detection.features.kinds import Kind
from ntlstream.times import HOUR, format_duration
from ntlstream.wording import amount, between, some, zoned

_LISTED = 10


def describe(bundle: Bundle, config: Config) -> Iterator[str]:
    origin = bundle.origin
    yield (
        f"Model {bundle.version}: {len(bundle.tags):,} tags, trained on {origin.rows:,} rows from "
        f"{between(origin.start, origin.end, config.zone)}"
    )
    if origin.cut_short:
        yield "training.time_limit cut the training short."
    yield from _tags(bundle, config)
    yield from _faults(bundle, config)
    yield from _routines(bundle, config)
    yield from _stops(bundle, config)
    for reference in bundle.ensemble.references[:1]:
        first, last = reference.span.tolist()
        yield f"Wear is measured against {between(first, last, config.zone)}."
    yield ""
    yield "Detector      Weight  Injected faults caught on held-out time"
    for name, recall in origin.recall.items():
        yield f"{name:<12}  {bundle.ensemble.weights.get(name, 0):6.2f}  {recall:4.0%}"
    yield ""
    yield from _budget(bundle, config)


def _tags(bundle: Bundle, config: Config) -> Iterator[str]:
    kinds = bundle.ensemble.profile.kinds
    for flags, what in (
        (
            kinds.are(Kind.CONSTANT),
            f"Constant{' while running' * bool(config.runs)}, so any change is an alert",
        ),
        (kinds.counting & (kinds.turn == 0), "Totalisers, judged by their increase"),
        (kinds.counting & (kinds.turn > 0), "Angles that point anywhere, judged by their turning"),
        (kinds.are(Kind.UNREAD), "With too few readings, so only their limits are watched"),
    ):
        if tags := list(compress(bundle.tags, flags & kinds.judged)):
            yield f"{what}: {some(tags)}"
    if inputs := list(compress(bundle.tags, ~kinds.judged)):
        yield f"Inputs, which only explain the others: {some(inputs)}"
    if bundle.origin.dropped:
        yield f"Dropped: {some(bundle.origin.dropped)}"


def _faults(bundle: Bundle, config: Config) -> Iterator[str]:
    if glitchy := bundle.origin.glitchy:
        yield f"Left out as glitches: wild or frozen readings of {some(glitchy)}"
    for spans, what in (
        (bundle.origin.known_faults, "Known faults"),
        (bundle.origin.excluded, "Spans left out"),
    ):
        yield from [f"{what}: {len(spans):,}"] * bool(spans)
    faults = bundle.origin.faults
    if not faults:
        return
    total = sum(end - start + bundle.period for start, end in faults)
    yield f"Taken for faults and not learned as normal, {format_duration(total)} in all:"
    yield from _listed([between(start, end, config.zone) for start, end in faults])
    yield "If the plant ran normally throughout, set training.contamination to 0 and train again."


def _routines(bundle: Bundle, config: Config) -> Iterator[str]:
    routines, period = bundle.ensemble.guards.routines, bundle.period
    states = []
    for side, column in np.argwhere(~np.isnan(routines.edge)).tolist():
        tag, place = bundle.tags[column], (side, column)
        longest, allowed = (
            format_duration(each[place] * period) for each in (routines.longest, routines.allowed)
        )
        states.append(
            f"{tag} at {amount(routines.value[place], config.tag(tag).unit)}: "
            f"{routines.visits[place]:,.0f} times for up to {longest}, last at "
            f"{zoned(routines.newest[place], config.zone)}. It alerts after {allowed}"
        )
    spans = [between(start, end, config.zone) for start, end in bundle.origin.routine]
    if states or spans:
        yield "Taken as routine, and learned as normal:"
        yield from (*_listed(states), *_listed(spans))
        yield "If any of that was a fault, list its times in a file, and train again with --labels."


def _stops(bundle: Bundle, config: Config) -> Iterator[str]:
    for area, run in config.runs.items():
        if run.planned:
            continue
        usual, name = bundle.ensemble.stops.timetable(area, config), area or "The plant"
        if usual is None:
            yield f"{name} may stop at any time. For a trip to alert, set running.planned."
        elif len(usual):
            hours = sorted({round(each / HOUR) % 24 for each in usual.tolist()})
            near = ", ".join(f"{hour:02}:00" for hour in hours)
            yield f"{name} stops near {near}. At another time, a stop alerts."
        else:
            yield f"{name} never stopped but by a fault, so any stop alerts."


def _listed(lines: list[str]) -> Iterator[str]:
    yield from (f"  {line}" for line in lines[:_LISTED])
    if len(lines) > _LISTED:
        yield f"  and {len(lines) - _LISTED:,} more"


def _budget(bundle: Bundle, config: Config) -> Iterator[str]:
    budget, found = config.alerts.budget, bundle.sensitivity(config)
    rows_a_unit = budget.interval * budget.count / bundle.period
    expected, at_most = found.expected * rows_a_unit, found.at_most * rows_a_unit
    yield (
        f"At a budget of {budget}, alerts open above a score of {found.hmm.level:.1f}. "
        f"Expect about {expected:.2g} false alerts a {budget.per}."
    )
    seen = f"{format_duration(found.rows * bundle.period)} of held-out time raised {found.alerts}"
    bound = f"the rate is under {at_most:,.1f} a {budget.per} with 90% confidence"
    if at_most <= budget.count or found.alerts >= FEWEST_ALERTS:
        yield f"{seen}, so {bound}, while the plant runs as it did."
    else:
        proof = format_duration(2.3 * budget.interval)  # the bound above, for no alert
        yield f"That is an extrapolation: {seen}, which only shows that {bound}."
        yield f"It takes {proof} of history with no alert to prove this budget."
