"""Frozen pretrained networks that turn images and texts into arrays: the `pretrained` extra."""

import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import click
import numpy as np
import torch
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from torch import Tensor
from torch.nn import functional as fn

from tools.thesis.data import Array

RESNET = "microsoft/resnet-50"
TEXT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
SIDE = 128  # pixels
TOKENS = 64
_BATCH = 32


def image_features(images: Array) -> Array:
    """Grey (images, height, width) from 0 to 1 -> (images, 1024): the third stage, averaged."""
    return torch.cat([stages[3].mean((2, 3)) for stages in _stages(images)]).numpy()


def patch_features(images: Array) -> Array:
    """The same -> (images, 16, 16, 1536): the second and third stages (thesis 2.3.5.2)."""
    joined = (
        torch.cat([stages[2], fn.interpolate(stages[3], scale_factor=2.0, mode="bilinear")], 1)
        for stages in _stages(images)
    )
    return torch.cat(list(joined)).permute(0, 2, 3, 1).numpy()


def token_embeddings(texts: list[str]) -> Array:
    """(texts, TOKENS, 384), with zeros after a text's end. Numbers and stop words are dropped."""
    tokenizer = _transformers().AutoTokenizer.from_pretrained(TEXT_ENCODER)
    words = (re.findall("[a-z]{3,}", text.lower()) for text in texts)
    plain = [" ".join(w for w in each if w not in ENGLISH_STOP_WORDS) for each in words]
    found = np.zeros((len(texts), TOKENS, 384), np.float16)
    order = np.argsort([len(each) for each in plain])  # texts of like length need little padding
    for batch in np.array_split(order, -(-len(order) // _BATCH)):
        tokens = tokenizer(
            [plain[i] for i in batch],
            padding=True,
            truncation=True,
            max_length=TOKENS,
            return_tensors="pt",
        )
        states = _frozen(TEXT_ENCODER)(**tokens).last_hidden_state.float()
        found[batch, : states.shape[1]] = (states * tokens["attention_mask"][..., None]).numpy()
    return found


def _stages(images: Array) -> Iterator[list[Tensor]]:
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    for batch in torch.split(torch.tensor(images, dtype=torch.float32), _BATCH):
        pixels = (fn.interpolate(batch[:, None], SIDE, mode="bilinear") - mean) / deviation
        pixels = pixels.to(torch.bfloat16).contiguous(memory_format=torch.channels_last)
        yield [s.float() for s in _frozen(RESNET)(pixels, output_hidden_states=True).hidden_states]


@cache
def _frozen(name: str) -> Any:
    network = _transformers().AutoModel.from_pretrained(name)
    return network.eval().requires_grad_(False).to(torch.bfloat16)


def _transformers() -> Any:
    if not find_spec("transformers"):
        raise click.ClickException("Images and texts need: pip install '.[pretrained]'")
    return import_module("transformers")
