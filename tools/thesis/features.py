"""The extractors' output for each data set, worked out once and kept."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from ntlstream.system.durable import draft_of
from tools.thesis import data, extractors
from tools.thesis.data import Array

IMAGES = {"train": 800, "t10k": 200}  # of each class


def fashion(part: str, cache: Path) -> tuple[Array, Array]:
    images, classes = data.fashion(part, IMAGES[part])
    return _kept(cache / f"fashion-{part}.npy", lambda: extractors.image_features(images)), classes


def reuters(part: str, cache: Path) -> tuple[Array, Array]:
    """An array of texts, each (tokens, features), and their topics."""
    stories, topics = data.reuters(part)
    padded = _kept(
        cache / f"reuters-{part.lower()}.npy", lambda: extractors.token_embeddings(stories)
    )
    return np.fromiter((text[text.any(1)] for text in padded), object), topics


def _kept(path: Path, make: Callable[[], Array]) -> Array:
    if not path.exists():
        made = make()
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft_of(path) as draft, draft.open("wb") as file:
            np.save(file, made)
    return np.asarray(np.load(path))
