"""Draws what LNT's learned transformations do to a tank's level, pump and flow (thesis 3.1.3.4).

python -m tools.thesis.views docs/views.png
"""

from pathlib import Path

import click
import numpy as np
import torch
from PIL import Image, ImageDraw

from ntlstream import LNT
from ntlstream.records import Floats

FEATURES = ("level", "pump", "flow")
_SHOWN = 130  # rows
_WIDTH, _HEIGHT, _MARGIN, _FINER = 120, 56, 34, 3  # pixels; it is drawn finer and then shrunk


def tank(count: int, rng: np.random.Generator) -> Floats:
    """A pump fills a tank between two levels, and its flow follows it with a lag."""
    rows, level, pump, flow = [], 2.5, 0.0, 0.0
    for _ in range(count):
        pump = 1.0 if level < 2 else 0.0 if level > 3 else pump
        flow += 0.25 * (50 * pump - flow)
        level += (flow - rng.normal(20, 3)) / 600
        rows.append((level, pump, flow))
    return rng.normal(rows, [0.01, 0.01, 0.5])


def _draw(series: Floats, decoded: Floats, path: Path) -> None:
    """A column for each decoded series, in blue over the real one. A row has one scale."""
    size = np.array([_MARGIN + _WIDTH * len(decoded), _HEIGHT * len(FEATURES) + 20])
    picture = Image.new("RGB", tuple(_FINER * size), "white")
    pen, font = ImageDraw.Draw(picture), 12 * _FINER
    both = np.concatenate([series, *decoded])
    for column, view in enumerate(decoded):
        left = _MARGIN + column * _WIDTH
        pen.text((_FINER * left, 0), f"view {column}" if column else "rebuilt", 0, font_size=font)
        across = np.linspace(left, left + _WIDTH - 10, len(series))
        for values, colour in ((series, "#bbbbbb"), (view, "#0b5cad")):
            depth = (both.max(0) - values) / np.ptp(both, axis=0)
            for down in (20 + _HEIGHT * (np.arange(len(FEATURES)) + 0.85 * depth)).T:
                pen.line((_FINER * np.c_[across, down]).ravel().tolist(), colour, _FINER + 1)
    for row, name in enumerate(FEATURES):
        pen.text((0, _FINER * (36 + row * _HEIGHT)), name, 0, font_size=font)
    picture.reduce(_FINER).quantize(16).save(path, optimize=True)


@click.command(help=__doc__)
@click.argument("picture", type=click.Path(dir_okay=False, path_type=Path))
def main(picture: Path) -> None:
    torch.set_num_threads(1)
    series = tank(3000, np.random.default_rng(0))
    decoded = LNT(random_state=0).fit(series).decode_views(series)
    _draw(series[-_SHOWN:], decoded[:, -_SHOWN:], picture)


if __name__ == "__main__":
    main()
