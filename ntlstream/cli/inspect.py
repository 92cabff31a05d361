from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ntlstream.errors import UserError
from ntlstream.times import format_duration, format_instant
from ntlstream.wording import printable

if TYPE_CHECKING:
    from ntlstream.config.schema import Config
    from ntlstream.sources.files.overview import TagFacts
    from ntlstream.sources.files.read import Export

SHOWN = 5  # tables, and gaps
NOTES = 20

set_option = click.option(
    "--set",
    "answers",
    multiple=True,
    metavar="NAME=VALUE",
    help="A setting of plant.yaml, such as files.timezone=Europe/Berlin. May be repeated.",
)


@contextmanager
def suggesting_set_option() -> Iterator[None]:
    """Adds a hint at --set to errors that name a setting, as there is no settings file yet."""
    try:
        yield
    except UserError as error:
        if not any(sign in str(error) for sign in ("files.", "source.", "states", "Set period")):
            raise
        raise UserError(f"{error} Here, give a setting as --set NAME=VALUE.") from None


@click.command()
@click.option(
    "--config",
    "config_path",
    type=click.Path(path_type=Path),
    help="The plant's settings.  [default: plant.yaml, if there is one and no --set]",
)
@set_option
@click.option(
    "--out",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE.parquet",
    help="Also write the readings as they were understood: time in UTC, and a column a tag.",
)
@click.argument(
    "files", nargs=-1, required=True, type=click.Path(path_type=Path), metavar="FILE..."
)
def inspect(
    config_path: Path | None, answers: tuple[str, ...], out: Path | None, files: tuple[Path, ...]
) -> None:
    """Show how files or folders are read: the period, span, gaps and tags."""
    from ntlstream.cli.proposal.draft import Draft
    from ntlstream.cli.proposal.from_data import suggest_period
    from ntlstream.config.load import load_config
    from ntlstream.sources.files.overview import tag_facts
    from ntlstream.sources.files.read import read_export
    from ntlstream.sources.files.write import write_readings

    if out:
        _check_out(out, files)
    if config_path and answers:
        raise UserError("Give --config or --set, not both.")
    if config_path or (not answers and Path("plant.yaml").exists()):
        config = load_config(config_path or Path("plant.yaml"))
        export = read_export(files, config)
        facts = tag_facts(export.recording)
    else:
        with suggesting_set_option():
            draft = Draft(answers, Path())
            export = read_export(files, draft.config(), exploring=True)
            facts = suggest_period(draft, export.recording)
            config = draft.config()
    for line in (*_tables(export, config), "", *describe(export, facts, config)):
        click.echo(printable(line))
    if out:
        write_readings(export.recording, out)
        click.echo(printable(f"Wrote {len(export.recording.time):,} rows to {out}."))


def _check_out(out: Path, files: tuple[Path, ...]) -> None:
    if out.suffix.lower() != ".parquet":
        raise UserError(f"{out}: inspect writes Parquet. Give a name that ends in .parquet.")
    if out.exists() and any(out.resolve().is_relative_to(file.resolve()) for file in files):
        raise UserError(f"{out}: is one of the recordings. Choose another --out.")


def _tables(export: "Export", config: "Config") -> Iterator[str]:
    for table in export.tables[:SHOWN]:
        yield f"{table.place}: {table.rows:,} rows; {table.form}"
        spelled = f' as "{table.time_format}"' if table.time_format else ""
        zone = f", taken to be in {config.files.timezone.key}" if table.local else ""
        zone = f", stated to be in {table.zone}" if table.zone else zone
        spelled = f", counted from {table.start}" if table.start else spelled
        yield f"  time from {' and '.join(table.time_columns)}{spelled}{zone}"
        if table.long_columns:
            scheme = f" ({table.quality})" if table.quality else ""
            yield f"  one reading a row, in {', '.join(table.long_columns.values())}{scheme}"
        if table.device_column:
            yield f"  each row is of the device in {table.device_column}"
    if len(export.tables) > SHOWN:
        yield f"and {len(export.tables) - SHOWN:,} more"


def describe(export: "Export", facts: dict[str, "TagFacts"], config: "Config") -> Iterator[str]:
    from ntlstream.sources.files import overview

    recording = export.recording
    first, last = recording.time[[0, -1]].tolist()
    span = f"{format_instant(first)} to {format_instant(last)} ({format_duration(last - first)})"
    yield f"Span     {span}, {len(recording.time):,} stamps"
    likely = overview.likely_period(facts) or config.period
    other = f", but readings come every {format_duration(likely)}" * (likely != config.period)
    by_exception = "; a silent tag is taken as unchanged" * config.by_exception
    yield f"Period   {format_duration(config.period)}{other}{by_exception}"
    gaps = overview.gaps(recording.time, config)
    yield f"Gaps     {len(gaps) or 'none'} of over {format_duration(config.age_limit(''))}"
    for start, end in gaps[:SHOWN].tolist():
        yield f"         {format_duration(end - start)} after {format_instant(start)}"
    if recording.labels is not None:
        column = next(table.label_column for table in export.tables if table.label_column)
        faults, unknown = (recording.labels == 1).mean(), (recording.labels < 0).mean()
        yield f"Labels   {column}: {faults:.1%} faults, {unknown:.1%} unknown"
    if len(export.conflicts):
        yield (
            f"Repeats  {len(export.conflicts):,} stamps have two values for a tag, first at "
            f"{format_instant(export.conflicts[0])}; the larger counts"
        )

    missing = overview.missing_shares(recording, config)
    width = min(max(3, *map(len, facts)), 50)
    yield ""
    yield f"{'Tag':<{width}}  {'Kind':<8}  {'Lowest':>12}  {'Highest':>12}  Missing"
    for tag, each in facts.items():
        numbers = f"{each.low:>12.6g}  {each.high:>12.6g}  {missing[tag]:>7.1%}"
        yield f"{tag:<{width}}  {each.kind:<8}  {numbers}"
    yield from left_out(export, config)


def left_out(export: "Export", config: "Config") -> Iterator[str]:
    labels = {name for table in export.tables for name in table.label_like}
    for why, names in {
        "named like labels": sorted(labels),
        "no readings": export.empty,
        "not under tags": export.unlisted,
        "not readings": sorted({name for table in export.tables for name in table.unused}),
        "ignored": [name for name in config.files.ignore_columns if name not in labels],
    }.items():
        if names:
            yield f"Left out, {why}: {some(names)}"
    for tag, words in list(export.text_only.items())[:20]:
        shown = some([word[:30] for word in words])
        yield f"Left out, words with no number under states: {tag} ({shown})"
    yield from (f"Note: {note}" for note in export.notes[:NOTES])
    if len(export.notes) > NOTES:
        yield f"and {len(export.notes) - NOTES:,} more notes"


def some(names: list[str], most: int = 12) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most:,} more" * (len(names) > most)
