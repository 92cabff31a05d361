"""Pastes defects into generated cloth, and measures how well the heat map finds them.

python -m tools.thesis.heat_map docs/heat_map.png
"""

from pathlib import Path

import click
import numpy as np
import torch
from PIL import Image
from scipy.ndimage import gaussian_filter
from sklearn.metrics import roc_auc_score

from ntlstream import PatchNTL
from ntlstream.library.images import SMOOTHING
from ntlstream.records import Flags, Floats
from tools.thesis.extractors import SIDE, patch_features

DEFECTS = ("stain", "scratch", "blur", "twist")
TRAINING, EACH = 60, 15  # images
_SHADES = 24
_Y, _X = np.mgrid[:SIDE, :SIDE]


def cloth(rng: np.random.Generator, turn: float = 0) -> Floats:
    """A weave from 0 to 1, a little crooked and unevenly lit."""
    angle, pitch = turn + rng.normal(0, 0.04), rng.uniform(1.2, 1.35)
    x, y = (each + 25 * _smooth(rng, 8) + rng.uniform(0, 20) for each in (_X, _Y))
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    weave = np.sin(along / pitch) + np.sin(across / pitch)
    light = rng.normal(0.5, 0.03) + 3 * _smooth(rng, 24)
    return np.asarray(rng.normal(light + 0.1 * weave, 0.03).clip(0, 1))


def spoiled(defect: str, rng: np.random.Generator) -> tuple[Floats, Flags]:
    """Cloth with a defect, and its pixels. Only a stain or a scratch changes the brightness."""
    image, angle = cloth(rng), rng.uniform(0, np.pi)
    x, y = (each - rng.uniform(20, SIDE - 20) for each in (_X, _Y))
    long, short = (rng.uniform(15, 25), 1.5) if defect == "scratch" else rng.uniform(6, 14, 2)
    along, across = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
    inside = np.hypot(along / long, across / short) < 1
    pasted = {
        "stain": 0.6 * image,
        "scratch": np.full_like(image, 0.8),
        "blur": gaussian_filter(image, 3),
        "twist": cloth(rng, np.pi / 4),
    }
    return np.where(inside, pasted[defect], image), inside


def _smooth(rng: np.random.Generator, width: float) -> Floats:
    return np.asarray(gaussian_filter(rng.normal(size=(SIDE, SIDE)), width, mode="wrap"))


def _draw(images: Floats, heat: Floats, path: Path) -> None:
    """The images, and under them their heat from black through red to white, on one log scale."""
    share = (np.log(heat / np.median(heat)) / np.log(heat.max() / np.median(heat))).clip(0)
    shades = np.linspace(0, 1, _SHADES)[:, None]
    palette = np.vstack([shades.repeat(3, 1), (3 * shades - [0, 1, 2]).clip(0, 1)])
    panels = np.rint([images * (_SHADES - 1), _SHADES + share * (_SHADES - 1)])
    panels = np.pad(panels, [(0, 0), (0, 0), (2, 2), (2, 2)], constant_values=_SHADES - 1)
    picture = Image.fromarray(np.vstack([np.hstack(list(row)) for row in panels]).astype(np.uint8))
    picture.putpalette((255 * palette).astype(np.uint8).tobytes())
    picture.save(path, optimize=True)


@click.command(help=__doc__)
@click.argument("picture", type=click.Path(dir_okay=False, path_type=Path))
def main(picture: Path) -> None:
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    training = np.array([cloth(rng) for _ in range(TRAINING)])
    pairs = [(cloth(rng), np.zeros((SIDE, SIDE), bool)) for _ in range(EACH)]
    pairs += [spoiled(defect, rng) for defect in DEFECTS for _ in range(EACH)]
    images, masks = (np.array(each) for each in zip(*pairs, strict=True))
    model = PatchNTL(random_state=0).fit(patch_features(training))
    heat = model.heat_map(patch_features(images), (SIDE, SIDE))
    brightness = np.abs(gaussian_filter(images, (0, SMOOTHING, SMOOTHING)) - training.mean())
    kinds = np.repeat(["clean", *DEFECTS], EACH)
    click.echo("| Defect | Pixel AUC | Of brightness alone |\n|---|---|---|")
    for defect in (*DEFECTS, "all"):
        judged = (kinds == "clean") | (kinds == defect) | (defect == "all")
        ours, plain = (
            100 * roc_auc_score(masks[judged].ravel(), each[judged].ravel())
            for each in (heat, brightness)
        )
        click.echo(f"| {defect} | {ours:.1f} | {plain:.1f} |")
    _draw(images[::EACH], heat[::EACH], picture)


if __name__ == "__main__":
    main()
