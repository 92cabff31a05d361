import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ntlstream.cli.inspect import left_out, set_option, suggesting_set_option
from ntlstream.errors import UserError
from ntlstream.wording import printable

if TYPE_CHECKING:
    from ntlstream.cli.proposal.draft import Draft, Settings
    from ntlstream.sources.files.overview import TagFacts
    from ntlstream.sources.files.read import Export


@click.command()
@click.argument("files", nargs=-1, type=click.Path(path_type=Path), metavar="[FILE]...")
@click.option("--topic", "topics", multiple=True, help="A Kafka or MQTT topic to take a sample of.")
@click.option(
    "--bootstrap-servers",
    default="127.0.0.1:9092",
    show_default=True,
    metavar="HOST:PORT,...",
    help="The Kafka broker that has the topic.",
)
@click.option("--mqtt", metavar="HOST[:PORT]", help="The MQTT broker that has the topic.")
@click.option("--opcua", metavar="URL", help="An OPC UA server, such as opc.tcp://plc:4840.")
@click.option("--folder", help="Its folder to read: a node's id, or a path such as Plant/Line1.")
@click.option("--node", "nodes", multiple=True, metavar="ID", help="Or one of its nodes to read.")
@set_option
@click.option(
    "--out",
    type=click.Path(path_type=Path, dir_okay=False),
    default="plant.yaml",
    show_default=True,
    help="The file to write.",
)
@click.option("--force", is_flag=True, help="Replace the file if it is there.")
def init(
    files: tuple[Path, ...],
    topics: tuple[str, ...],
    bootstrap_servers: str,
    mqtt: str | None,
    opcua: str | None,
    folder: str | None,
    nodes: tuple[str, ...],
    answers: tuple[str, ...],
    out: Path,
    force: bool,
) -> None:
    """Write a commented plant.yaml from recordings, a sample of a live source, or both."""
    from ntlstream.cli.proposal.draft import Draft

    source = _source(list(topics), bootstrap_servers, mqtt, opcua, folder, list(nodes))
    if not files and not source:
        raise UserError(
            "Name a recording, as in `ntlstream init march.csv`, or give --topic or --opcua."
        )
    if out.exists() and not force:
        raise UserError(f"{out}: is there already. Choose another --out, or pass --force.")
    if out.exists() and any(file.exists() and out.samefile(file) for file in files):
        raise UserError(f"{out}: is one of the recordings. Choose another --out.")
    draft = Draft(answers, out.absolute().parent)
    names = [*topics, *(file.absolute().name for file in files), (folder or "").split("=")[-1]]
    name = re.split("[./]", names[0].removeprefix("spBv1.0/"))[0]
    draft.suggest({"plant": re.sub(r"\W+", "-", name).strip("-").lower()[:40] or "plant"})
    if source:
        draft.suggest({"source": source})
    with suggesting_set_option():
        text, lines = _propose(draft, files, bool(source))
    out.parent.mkdir(parents=True, exist_ok=True)
    out.write_text(text, encoding="utf-8")

    option = f" --config {shlex.quote(str(out))}" * (out != Path("plant.yaml"))
    step = (
        f"train {shlex.join(map(str, files[:3]))}{' ...' * (len(files) > 3)}" if files else "check"
    )
    for line in (f"Wrote {out}: {lines[0]}", *lines[1:], f"Next: ntlstream {step}{option}"):
        click.echo(printable(line))


def _source(
    topics: list[str],
    servers: str,
    mqtt: str | None,
    opcua: str | None,
    folder: str | None,
    nodes: list[str],
) -> "Settings":
    """The section under `source` that the options ask for, if any."""
    if bool(opcua) != bool(folder or nodes) or (opcua and (topics or mqtt)):
        raise UserError("--opcua goes with --folder or --node, and with no topic.")
    if opcua:
        given = {"url": opcua, "folder": folder, "nodes": nodes}
        return {"opcua": {name: value for name, value in given.items() if value}}
    if mqtt:
        address = re.fullmatch(r"\[?([^\s/@]+?)\]?(?::(\d{1,5}))?", mqtt.removeprefix("mqtt://"))
        if not (address and topics):
            raise UserError("Give --mqtt as HOST or HOST:PORT, with such as --topic 'plant/#'.")
        port = {"port": int(address[2])} if address[2] else {}
        return {"mqtt": {"host": address[1], **port, "topics": topics}}
    each = [server.strip() for server in servers.split(",")]
    return {"kafka": {"bootstrap_servers": each, "topics": topics}} if topics else {}


def _propose(draft: "Draft", files: tuple[Path, ...], live: bool) -> tuple[str, list[str]]:
    """The file's text, and what to tell the user."""
    from ntlstream.cli.proposal import from_data, from_names
    from ntlstream.cli.proposal.text import as_lines, as_yaml, scalar
    from ntlstream.sources.files.read import read_export
    from ntlstream.sources.live import take_sample
    from ntlstream.sources.sample import Listening, Sample

    lines, remarks, sample = [], [], Sample({})
    if live:
        config = draft.config()
        listening = Listening.at(config.period) if "period" in draft.answers else Listening()
        decoded = from_data.suggest_source(draft, sample := take_sample(config, listening))
        recording = decoded.recording()
        lines += sample.remarks + [
            f"Skipped in the sample, {r.count:,}: {r.detail}." for r in decoded.rejections[:5]
        ]
    if files:
        export = read_export(files, draft.config(), exploring=True)
        recording = export.recording
        from_data.suggest_files(draft, export)
        lines += _about_files(export, draft)
        if words := sorted({w for own in export.text_only.values() if len(own) <= 8 for w in own})[
            :40
        ]:
            pairs = "".join(f"\n  {scalar(word)}: {number}" for number, word in enumerate(words))
            remarks.append(
                f"To watch tags that hold words, number them and list them.\nstates:{pairs}"
            )
    facts = from_data.suggest_period(draft, recording, 0 if files else sample.least_period)
    from_data.suggest_units(draft, facts, sample.described)
    # A sample may miss tags that are rarely sent, so only a recording says which are watched.
    draft.suggest({"other_tags": "ignore" if files else "watch"})
    settings = draft.settings()
    if "running" not in settings and (when := from_names.running_condition(facts)):
        remarks.append(
            "A guess. If the plant stands still whenever this is false, that time is not judged.\n"
            f"running:\n  when: {scalar(when)}"
        )
    guesses = {f"tags.{tag}": each for tag, each in from_names.guesses(facts).items()}
    notes = {f"tags.{tag}": _note(each) for tag, each in facts.items()}
    pace = ", reported by exception" * draft.config().by_exception
    lines.insert(0, f"{len(facts):,} tags at a period of {settings['period']}{pace}.")
    if not files and "tags" not in draft.answers and not any(settings["tags"].values()):
        seen = as_lines({"tags": settings.pop("tags")}, notes, guesses)
        remarks.append("\n".join(["The tags in the sample, to describe any of them.", *seen]))
    return as_yaml(settings, notes, guesses, remarks), lines


def _about_files(export: "Export", draft: "Draft") -> list[str]:
    config = draft.config()
    lines = list(left_out(export, config))
    if config.files.label_column:
        lines.insert(0, f"Known faults, for training and backtests: {config.files.label_column}")
    if len(export.conflicts):
        lines.append(
            f"{len(export.conflicts):,} stamps have two values for a tag; the larger counts."
        )
    if any(table.local for table in export.tables) and config.files.timezone.key == "UTC":
        lines.append("The stamps have no offset and are taken as UTC. If not, set files.timezone.")
    return lines


def _note(facts: "TagFacts") -> str:
    return f"{facts.kind}, {facts.low:.6g}" + f" to {facts.high:.6g}" * (facts.high > facts.low)
