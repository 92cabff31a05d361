import asyncio
import logging
import shlex
from collections.abc import Sequence
from datetime import UTC
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click
import numpy as np

from ntlstream.cli.train import train_and_submit
from ntlstream.cli.train_request import Request
from ntlstream.detection.features.trailing import streak
from ntlstream.errors import UserError
from ntlstream.records import Alert, Flags
from ntlstream.times import DAY, HOUR, SECOND, format_duration
from ntlstream.wording import moment, sentence

if TYPE_CHECKING:
    from ntlstream.sources.recording import Recording
    from ntlstream.sources.simulator import Attack

PERIOD = 10 * SECOND
NORMAL_DAYS = 3
RECOVERY = HOUR
NOTE = "This plant and its attacks are simulated. A real plant is harder."

NORMAL, ATTACKS = "simulated-normal.csv", "simulated-attacks.csv"
_WRITTEN = (
    *("plant.yaml", "state", NORMAL, ATTACKS),
    *("scores.parquet", "alerts.jsonl", "metrics.json", "report.html"),
)
_SETTINGS = f"""\
# A simulated water treatment plant, written by `ntlstream demo`. In this folder, try:
#   ntlstream alerts
#   ntlstream explain ID
#   ntlstream train {NORMAL}
#   ntlstream backtest {ATTACKS} --out again
plant: simulated-water-plant
period: {format_duration(PERIOD)}
files:
  time_column: time
  label_column: attack
training:
  time_limit: 30s
  retrain_every: never
alerts:
  budget: 1/week
http:
  listen: 127.0.0.1:8642
tags:
"""


@click.command()
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    metavar="DIR",
    help="The folder for the settings, the recordings and the report.",
)
@click.option("--watch", is_flag=True, help="Then keep the plant running, and serve the console.")
def demo(out: Path, watch: bool) -> None:
    """Watch a simulated plant under attack. Needs no broker and no network."""
    from ntlstream.backtest.run import backtest
    from ntlstream.backtest.summary import print_summary
    from ntlstream.config.http import HttpSettings
    from ntlstream.config.load import load_config
    from ntlstream.daemon.folder import PlantFile
    from ntlstream.daemon.logs import configure_logging
    from ntlstream.daemon.serve import serve
    from ntlstream.sources.files.read import read_recording
    from ntlstream.sources.source import RecordingSource
    from ntlstream.store.alerts import list_alerts
    from ntlstream.store.database import erase
    from ntlstream.store.locks import sole_daemon

    configure_logging(logging.ERROR)
    config_path = _write_settings(out)
    config = load_config(config_path)
    with sole_daemon(config):
        erase(config)  # what an earlier demo stored

    _progress(f"1/4 Simulating a water plant: {NORMAL_DAYS} normal days, then a day of attacks")
    attacks = _write_recordings(out)
    _progress("2/4 Training on the normal days")
    bundle, _ = train_and_submit(config, Request([out / NORMAL]))
    _progress("3/4 Running the daemon over the day of attacks")
    recording = read_recording([out / ATTACKS], config)
    no_console = config.model_copy(update={"http": HttpSettings()})  # it is over in seconds
    plant = PlantFile(config_path, no_console)
    if not asyncio.run(serve(plant, lambda _, stored: RecordingSource(recording, stored))):
        raise click.Abort
    _progress("4/4 Backtesting the same day, beside two baselines\n")
    print_summary(backtest(config, bundle, recording, out, note=NOTE))

    alerts = [alert for alert in list_alerts(config) if alert.kind == "anomaly"]
    _print_attacks(attacks, alerts)
    if alerts:
        command = shlex.join(["ntlstream", "explain", alerts[0].id, "--config", str(config_path)])
        click.echo(f"\nOpen {out / 'report.html'}, or ask why: {command}")
    if watch:
        from ntlstream.cli.demo_watch import keep_running

        keep_running(config, config_path, int(recording.time[-1]))


def _progress(line: str) -> None:
    click.echo(line, err=True)


def _write_settings(out: Path) -> Path:
    """Files are overwritten only beside the demo's own unchanged settings, as those are ours."""
    from ntlstream.sources.simulator import TAGS

    lines = [_SETTINGS]
    for name, (unit, description) in TAGS.items():
        unit_field = f', unit: "{unit}"' if unit else ""
        lines.append(f'  {name}: {{description: "{description}"{unit_field}}}\n')
    settings, path = "".join(lines).encode(), out / "plant.yaml"
    if path.is_file() and path.read_bytes() == settings:
        return path
    for name in _WRITTEN:
        if (out / name).exists():
            raise UserError(
                f"{out / name}: not as the demo writes it, so it is left alone. "
                "Give --out a new or empty folder."
            )
    out.mkdir(parents=True, exist_ok=True)
    path.write_bytes(settings)
    return path


def _write_recordings(out: Path) -> Sequence["Attack"]:
    from ntlstream.sources.simulator import START, simulate

    normal = simulate(NORMAL_DAYS * 86_400, seed=1, period=PERIOD, attacks=False)
    attacked = simulate(
        86_400, seed=2, period=PERIOD, attacks=True, start=START + NORMAL_DAYS * DAY
    )
    _write_csv(out / NORMAL, normal.recording)
    _write_csv(out / ATTACKS, attacked.recording)
    return attacked.attacks


def _write_csv(path: Path, recording: "Recording") -> None:
    import pyarrow as pa
    from pyarrow import csv

    columns = {
        "time": pa.array(recording.time // SECOND, pa.timestamp("s")),
        **dict(zip(recording.tags, recording.values.T, strict=True)),
        "attack": pa.array(recording.labels, mask=_recovering(recording)),
    }
    with path.open("wb") as file:
        csv.write_csv(pa.table(columns), file)


def _recovering(recording: "Recording") -> Flags:
    """After an attack the plant is neither attacked nor normal, so those rows get no label."""
    calm = streak(np.asarray(recording.labels == 0))
    return np.asarray((calm > 0) & (calm <= RECOVERY // PERIOD) & (calm <= np.arange(len(calm))))


def _print_attacks(attacks: Sequence["Attack"], alerts: Sequence[Alert]) -> None:
    """An attack is caught by an alert that opens during it, or that then names its tag."""
    lines, caught, said = [], 0, partial(sentence, zone=UTC)
    for attack in attacks:
        during = [alert for alert in alerts if attack.start <= alert.detected_at <= attack.end]
        named = [
            item
            for alert in alerts
            for item in alert.evidence
            if item.tag in attack.tags and attack.start <= item.at <= attack.end
        ]
        caught += bool(during or named)
        if during:
            delay = format_duration(during[0].detected_at - attack.start)
            why = "".join(f": {said(item, attack.start)}" for item in during[0].evidence[:1])
            verdict = f"caught after {delay}{why}"
        else:
            verdict = (
                f"added to an open alert: {said(named[0], attack.start)}" if named else "missed"
            )
        what = f"{attack.name}, {' '.join(attack.tags)}"
        lines.append(f"  {moment(attack.start, UTC)[11:16]}  {what:<24} {verdict}")
    click.secho(f"\nThe daemon caught {caught} of {len(attacks)} simulated attacks:", bold=True)
    click.echo("\n".join(lines))
