import difflib
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ntlstream.cli import plant_state
from ntlstream.cli.inspect import some
from ntlstream.cli.options import config_option
from ntlstream.errors import UserError
from ntlstream.times import MILLISECOND, format_duration, format_instant
from ntlstream.wording import printable

if TYPE_CHECKING:
    from ntlstream.config.schema import Config
    from ntlstream.sources.sample import DecodedSample, Sample

SHOWN = 5
PROBLEM = "Problem: "


@click.command()
@config_option
def check(config_path: Path) -> None:
    """Try the settings on what the source sends, and say what `serve` would make of it.

    It changes nothing, and fails if it finds a problem.
    """
    from ntlstream.config.inputs import NO_SOURCE
    from ntlstream.sources.live import take_sample
    from ntlstream.sources.sample import Listening, decode_sample
    from ntlstream.store.registry import active_tags

    config = plant_state.to_read(config_path)
    if config.source is None:
        raise UserError(f"{config_path}: source is missing. {NO_SOURCE}")
    sample = take_sample(config, Listening.at(config.period))
    decoded = decode_sample(sample, config, stored_tags=active_tags(config))
    lines = [
        *_readings(sample, decoded),
        *_timing(sample, decoded, config),
        *_tags(decoded, config),
        *_of_the_source(sample, config),
    ]
    problems = [line for line in lines if line.startswith(PROBLEM)]
    for line in (*(line for line in lines if line not in problems), "", *problems):
        click.echo(printable(line))
    if problems:
        raise UserError(f"{config_path}: does not fit the messages. Mend the problems above.")
    click.echo("The settings fit the messages.")


def _of_the_source(sample: "Sample", config: "Config") -> Iterator[str]:
    from ntlstream.sources.names import TagNames
    from ntlstream.sources.payloads.topic_owners import remedy
    from ntlstream.sources.sample import names_on_several_topics

    assert config.source
    yield from sample.remarks
    if shared := names_on_several_topics(sample, config):
        yield (
            f"{PROBLEM}several topics bring {some(shared)}, and only one would be read. "
            f"{remedy(config.source)}."
        )
    tag_of = TagNames(config).tag
    units = {tag_of(name): each.get("unit") for name, each in sample.described.items()}
    other = [f"{t}: {u}" for t, u in units.items() if t and u and u != config.tag(t).unit]
    if other:
        yield f"The server gives units that are not under tags: {some(other)}."


def _readings(sample: "Sample", decoded: "DecodedSample") -> Iterator[str]:
    from ntlstream.sources.files.tables.table import quoted
    from ntlstream.stream.words import VOID

    for each in decoded.readings:
        messages = len(sample.messages[each.partition])
        yield f"{each.partition}: {messages:,} messages gave {len(each.time):,} readings"
        for index in range(len(each.time))[-SHOWN:]:
            value = "bad" if each.value[index] == VOID else f"{each.value[index]:.10g}"
            yield f"  {format_instant(each.time[index])}  {each.tags[each.tag[index]]} = {value}"
    for item in decoded.rejections[: 2 * SHOWN]:
        yield (
            f"{PROBLEM}{item.partition} has {item.count:,} skipped, such as "
            f"{quoted(item.sample.decode(errors='replace'))}: {item.detail}."
        )
    if not decoded.rejections and not any(len(each.time) for each in decoded.readings):
        yield f"{PROBLEM}no message gives a reading. Check source.payload and tags."


def _timing(sample: "Sample", decoded: "DecodedSample", config: "Config") -> Iterator[str]:
    from ntlstream.sources.files import overview
    from ntlstream.sources.sample import disorder

    assert config.source
    with_readings = [each for each in decoded.readings if len(each.time)]
    if not with_readings:
        return
    newest = max(int(each.time.max()) for each in with_readings)
    sent = max(m.timestamp or 0 for own in sample.messages.values() for m in own) * MILLISECOND
    yield f"The newest reading is stamped {_offset(time.time_ns() // 1000 - newest)} now,"
    yield f"  and {_offset(sent - newest)} the newest message was sent."
    worst, allowed = (
        max(int(disorder(each).max()) for each in with_readings),
        config.source.lateness,
    )
    yield (
        f"Readings come up to {format_duration(worst)} out of order; "
        f"source.lateness allows {format_duration(allowed)}."
    )
    if late := sum(int((disorder(each) > allowed).sum()) for each in with_readings):
        yield f"{PROBLEM}{late:,} readings are late, and miss their rows. Raise source.lateness."
    facts = overview.tag_facts(decoded.recording())
    if period := overview.likely_period(facts):
        found, asked = format_duration(period), format_duration(config.period)
        yield f"Readings come every {found}; period is {asked}."
    slow = [
        tag
        for tag, each in facts.items()
        if each.steps and sorted(each.steps)[len(each.steps) // 2] > config.age_limit(tag)
    ]
    if slow and not config.by_exception:
        yield (
            f"{PROBLEM}these tags come too seldom to stay in the rows: {some(slow)}. Raise period "
            "or their max_age; if only changes are sent, set report_by_exception: true."
        )


def _offset(by: int) -> str:
    return f"{format_duration(abs(by))} {'before' if by >= 0 else 'after'}"


def _tags(decoded: "DecodedSample", config: "Config") -> Iterator[str]:
    from ntlstream.config.calculated import derived_tags
    from ntlstream.store.registry import active_tags

    with_readings = {tag for each in decoded.readings for tag in each.tags}
    model = set(active_tags(config))
    expected = model.union(config.named_tags) - set(derived_tags(config))
    missing = sorted(expected - with_readings)
    unknown = sorted(decoded.unused.unlisted | (with_readings - model if model else set()))
    yield (
        f"{len(with_readings):,} tags arrive"
        + f"; {len(expected):,} are expected" * bool(expected)
        + "."
    )
    if unknown:
        yield f"Unknown tags, which are not scored: {some(unknown)}."
    for tag, word in list(decoded.unused.words.items())[:SHOWN]:
        yield f'Not a number, and left out unless it is under states: {tag} = "{word}".'
    if missing and config.by_exception and with_readings & expected:
        yield f"No change of these tags is in the sample: {some(missing)}."
    elif missing:
        yield f"{PROBLEM}expected tags do not arrive: {some(missing)}. Check the sender, or rename."
    for tag in missing[:SHOWN]:
        ending = [name for name in unknown if name.endswith((f".{tag}", f"/{tag}"))]
        for name in ending[:1] or difflib.get_close_matches(tag, unknown, 1):
            short = ", or set source.payload.names to short" * bool(ending)
            yield f'If {name} is {tag}, add rename: {{"{name}": "{tag}"}}{short}.'
