"""Writes settings as a plant.yaml with comments. Users' text is always quoted."""

import json
import re
from collections.abc import Iterator, Mapping

from ntlstream.cli.proposal.draft import Settings

_ORDER = ("plant", "period", "report_by_exception", "source", "files", "rename", "states")
_NOTES = {
    "period": "the spacing of rows",
    "report_by_exception": "a silent tag is unchanged; false if every tag is sent on a beat",
    "source.payload.names": "short; full, with the path or series first; or topic, with that first",
    "source.lateness": "how long a row waits for readings that come out of order",
    "files.time_format": "the one spelling that fits the dates",
    "files.timezone": "of stamps with no offset; for local time, such as Europe/Berlin",
    "files.label_column": "known faults, for training and backtests; never a tag",
    "files.tag_column": "each row is one reading",
    "files.quality": "which codes mean good",
    "files.ignore_columns": "never tags",
    "tags": "each may have unit, description, limits, area, role, kind and max_age",
    "other_tags": "those that are not under tags: ignore or watch",
}
_GUESSES = {
    "area": "a guess; routes and silences can match it",
    "role": "a guess; it explains other tags, and only its limits alert",
    "kind": "a guess; a whole turn brings it back to where it was",
    "unit": "a guess",
}
_EXAMPLES = {
    "source": """\
# `ntlstream serve` reads from kafka, mqtt or opcua; `ntlstream check` tries these settings.
# source:
#   kafka:
#     bootstrap_servers: [127.0.0.1:9092]
#     topics: [sensors]
#   payload: json  # `ntlstream init --topic` finds the shape of the messages""",
    "alerts": """\
# How many false alerts you can bear, per hour, day, week or month. It sets the threshold.
# alerts:
#   budget: 1/week""",
    "channels": """\
# Where alerts go. ${NAME} reads the environment.
# channels:
#   ops: {type: webhook, url: "${OPS_WEBHOOK}"}""",
}


def as_yaml(
    settings: Settings,
    notes: Mapping[str, str],
    guesses: Mapping[str, Settings],
    remarks: list[str],
) -> str:
    """`notes` and `guesses` are comments by the setting's path; `remarks` come at the end."""
    keys = [key for key in _ORDER if key in settings] + [k for k in settings if k not in _ORDER]
    parts = ["\n".join(as_lines({key: settings[key]}, notes, guesses)) for key in keys]
    parts += [example for key, example in _EXAMPLES.items() if key not in settings]
    parts += ["\n".join(f"# {line}" for line in remark.split("\n")) for remark in remarks]
    return (
        "# Written by `ntlstream init`. Paths are relative to this file.\n"
        + "\n\n".join(parts)
        + "\n"
    )


def as_lines(
    section: Settings,
    notes: Mapping[str, str],
    guesses: Mapping[str, Settings],
    above: str = "",
    indent: str = "",
) -> Iterator[str]:
    """A guess is written so that taking its `#` away sets it."""
    for key, value in section.items():
        nested, path = isinstance(value, dict), above + key
        line = f"{indent}{scalar(key)}:" + ("" if nested or value is None else f" {scalar(value)}")
        note = notes.get(path) or _NOTES.get(path)
        yield f"{line:<30}  # {note}" if note else line
        if nested:
            yield from as_lines(value, notes, guesses, f"{path}.", f"{indent}  ")
        for name, guess in guesses.get(path, {}).items():
            if not (nested and name in value):
                yield f"{f'{indent}  # {name}: {scalar(guess)}':<30}  # {_GUESSES[name]}"


def scalar(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(scalar, value))}]"
    if not isinstance(value, str):
        return json.dumps(value)
    plain = re.fullmatch(r"[A-Za-z][\w./-]*|\d+(ms|s|m|h|d)", value, re.ASCII)
    if plain and value.lower() not in ("true", "false", "null"):
        return value
    escaped = (
        char if char.isprintable() and char not in '"\\' else f"\\U{ord(char):08x}"
        for char in value
    )
    return '"' + "".join(escaped).replace("\\U00000022", '\\"').replace("\\U0000005c", "\\\\") + '"'
