"""The settings that files, or a sample of a live source, call for."""

import re
from collections.abc import Iterable, Iterator, Mapping
from math import ceil

from ntlstream.cli.proposal.draft import Draft, Settings, written
from ntlstream.cli.proposal.from_names import unit_of
from ntlstream.config.inputs import KEY, TIMESTAMP
from ntlstream.errors import UserError
from ntlstream.sources.files import overview
from ntlstream.sources.files.layout import QUALITY_NAME, TAG_NAME, VALUE_NAME
from ntlstream.sources.files.overview import TagFacts
from ntlstream.sources.files.read import Export
from ntlstream.sources.files.tables.header import TIME_NAME
from ntlstream.sources.files.tables.table import quoted
from ntlstream.sources.names import TagNames
from ntlstream.sources.payloads.gateways import unwrapped
from ntlstream.sources.payloads.mapper import parse_json
from ntlstream.sources.payloads.message import RawMessage, UnreadableError
from ntlstream.sources.recording import Recording
from ntlstream.sources.sample import (
    DecodedSample,
    Sample,
    decode_sample,
    disorder,
    names_on_several_topics,
)
from ntlstream.times import HOUR, SECOND

_TRIED = 100  # messages of each partition, for each shape
_PRESETS = ("telegraf", "kepware", "opc-publisher", "plc4x", "influx")
_PRESETS_KEYS = {"fields", "values", "Messages", "metrics", "NodeId"}


def suggest_files(draft: Draft, export: Export) -> None:
    """Suggests only what all tables agree on, because a setting applies to all of them."""

    def shared(values: list[str | None]) -> str | None:
        distinct = set(values) - {None}
        return distinct.pop() if len(distinct) == 1 else None

    tables = export.tables
    files: Settings = {
        "time_column": shared([table.time_columns[0] for table in tables]),
        "time_format": shared([table.time_format for table in tables]),
        "timezone": "UTC",
        "label_column": shared([table.label_column for table in tables]),
        **{
            role: shared([table.long_columns.get(role) for table in tables])
            for role in ("tag_column", "value_column", "quality_column")
        },
        "device_column": shared([table.device_column for table in tables]),
        "quality": shared([table.quality for table in tables]),
    }
    left_out = {
        name for table in tables for name in (*table.label_like, table.label_column) if name
    }
    files["ignore_columns"] = sorted(left_out - {files["label_column"]})
    draft.suggest({"files": {name: value for name, value in files.items() if value}})


def suggest_period(draft: Draft, recording: Recording, least: int = 0) -> dict[str, TagFacts]:
    """Suggests the period and how long values are held. Returns what is known of each tag."""
    facts = overview.tag_facts(recording)
    period = max(overview.likely_period(facts) or 0, least)
    if not period and "period" not in draft.answers:
        raise UserError("No tag has two readings, so the period is unknown. Set period.")
    draft.suggest({"period": written(period or SECOND)})
    config = draft.config()
    if config.by_exception or overview.looks_by_exception(
        facts, config.period, len(recording.time)
    ):
        draft.suggest({"report_by_exception": True})
    slow = {} if draft.config().by_exception else overview.slow_tags(facts, config.period)
    ages = {tag: {"max_age": written(slow[tag])} if tag in slow else None for tag in facts}
    if "tags" not in draft.answers or isinstance(draft.answers["tags"], dict):
        draft.suggest({"tags": ages})
    return facts


def suggest_units(draft: Draft, tags: Iterable[str], described: Mapping[str, Settings]) -> None:
    """From the tags' names, or better from what the source has `described` under its own names."""
    if "tags" in draft.suggested:
        draft.suggest({"tags": {tag: {"unit": unit} for tag in tags if (unit := unit_of(tag))}})
        tag_of = TagNames(draft.config()).tag
        about = {tag_of(name): each for name, each in described.items() if each}
        draft.suggest({"tags": {tag: about[tag] for tag in tags if tag in about}})


def suggest_source(draft: Draft, sample: Sample) -> DecodedSample:
    if "opcua" not in draft.settings()["source"]:
        _suggest_payload(draft, sample)
    decoded = decode_sample(sample, draft.config())
    worst = max(int(disorder(each).max(initial=0)) for each in decoded.readings)
    # Disorder of an hour or more comes from a wrong stamp, not from slow delivery.
    lateness = max(30, ceil(2 * worst / SECOND)) if worst < HOUR else 30
    draft.suggest({"source": {"lateness": f"{lateness}s"}})
    return decoded


def _suggest_payload(draft: Draft, sample: Sample) -> None:
    """Suggests the format that reads the most messages, and names that are short but distinct."""
    first = next(message for own in sample.messages.values() for message in own[-1:])
    tried = []
    for shape in _shapes(first, from_mqtt="mqtt" in draft.settings()["source"]):
        decoded = decode_sample(sample, draft.config({"source": {"payload": shape}}), _TRIED)
        tried.append((any(len(each.time) for each in decoded.readings), shape, decoded))
    fits, shape, decoded = max(tried, key=lambda t: (t[0], -sum(r.count for r in t[2].rejections)))
    if not fits:
        cause = next((r.detail for r in tried[0][2].rejections), "none holds a number")
        raise UserError(
            f"No usual shape reads the messages, such as "
            f"{quoted(first.value[:100].decode(errors='replace'))}: {cause}."
        )
    draft.suggest({"source": {"payload": shape}})
    if names_on_several_topics(sample, draft.config()):
        draft.suggest({"source": {"payload": {"names": "topic"}}})
        return
    full = decode_sample(sample, draft.config())
    short = decode_sample(sample, draft.config({"source": {"payload": {"names": "short"}}}))
    whole, brief = ({tag for each in d.readings for tag in each.tags} for d in (full, short))
    if len(whole) == len(brief) and whole != brief:
        draft.suggest({"source": {"payload": {"names": "short"}}})


def _shapes(message: RawMessage, from_mqtt: bool) -> Iterator[Settings]:
    """The payload settings to try for such a message, the likeliest first."""
    if (message.key or b"").startswith(b"spBv1.0/"):
        yield {"format": "sparkplug"}
        return
    if message.value[:1] == b"\0":
        yield {"format": "avro"}
        for time in ("time", "timestamp", "ts"):
            yield {"format": "avro", "time_field": time, "tag_field": "tag"}
            yield {"format": "avro", "time_field": time}
        return
    try:
        document = unwrapped(parse_json(message.value))
    except UnreadableError:
        document = None
    item = document[0] if isinstance(document, list) and document else document
    if isinstance(item, dict) and not item.keys() & _PRESETS_KEYS:
        yield from _own_shape(item, message, TIMESTAMP if from_mqtt else "time")
    if from_mqtt and not isinstance(item, dict):
        yield {"format": "value"}
    yield from ({"format": preset} for preset in _PRESETS)


def _own_shape(item: Settings, message: RawMessage, default_time: str) -> Iterator[Settings]:
    def named(usual: re.Pattern[str], *others: str) -> str | None:
        return next((name for name in item if usual.fullmatch(name) or name in others), None)

    time, value = named(TIME_NAME, "t", "timestamp_ms") or default_time, named(VALUE_NAME, "v")
    tag, quality = named(TAG_NAME), named(QUALITY_NAME)
    if isinstance(item.get("tags"), dict):
        return
    if value and time == "timestamp_ms" and not tag and message.key:
        yield {"format": "umh"}
    elif value and (tag or (message.key and len(item) <= 2 + bool(quality))):
        fields = {"tag_field": tag or KEY, "value_field": value, "time_field": time}
        yield {"format": "reading", **fields} | ({"quality_field": quality} if quality else {})
    else:
        yield {"format": "json", "time_field": time}
