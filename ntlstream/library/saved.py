"""A fitted estimator as one safetensors file. Nothing is pickled, so a file cannot run code.

The file's metadata holds the format's version, a JSON description, and a checksum of that
description and of every array.
"""

import hashlib
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import safetensors
import safetensors.numpy

from ntlstream.library.samples import Array
from ntlstream.system.durable import draft_of

FORMAT = 2  # 1 has no `log_nodes` among OCGTL's sizes, and reads as it is


class Description(msgspec.Struct):
    estimator: str
    parameters: dict[str, Any]
    sizes: dict[str, Any]  # of the network, so that the file outlives a change of defaults
    shape: tuple[int, ...]
    columns: list[str] | None
    contamination: float
    threshold: float


def write(path: Path, description: Description, arrays: dict[str, Array]) -> None:
    if not path.parent.is_dir():
        raise FileNotFoundError(f"{path.parent}: is no folder. Make it, or save somewhere else.")
    _refuse_folder(path)
    # safetensors writes an array's memory as it lies, whatever its strides.
    arrays = {name: np.array(array, order="C") for name, array in arrays.items()}
    text = msgspec.json.encode(description, enc_hook=np.generic.item).decode()
    metadata = {"ntlstream": str(FORMAT), "description": text, "sha256": _checksum(text, arrays)}
    with draft_of(path) as draft:
        draft.write_bytes(safetensors.numpy.save(arrays, metadata))


def read(path: Path) -> tuple[Description, dict[str, Array]]:
    _refuse_folder(path)
    damaged = ValueError(
        f"{path}: is damaged, or is not a saved estimator. Restore it from a backup, or fit again."
    )
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            version = int(metadata["ntlstream"])
            names = file.keys() if version <= FORMAT else []
            arrays = {name: file.get_tensor(name) for name in names}
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError):
        raise damaged from None
    if version > FORMAT:
        raise ValueError(f"{path}: was saved by a later release of ntlstream. Upgrade to open it.")
    text = metadata.get("description", "")
    if _checksum(text, arrays) != metadata.get("sha256"):
        raise damaged
    return msgspec.json.decode(text, type=Description), arrays


def _refuse_folder(path: Path) -> None:
    if path.is_dir():
        raise IsADirectoryError(f"{path}: is a folder. An estimator is one file, so name that.")


def _checksum(description: str, arrays: dict[str, Array]) -> str:
    digest = hashlib.sha256(description.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode() + array.tobytes())
    return digest.hexdigest()
