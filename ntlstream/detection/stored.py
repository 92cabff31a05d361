"""Whatever is stored in a bundle or a snapshot has a name of its own, which its field declares.

Those names are part of the stored format. A field can be renamed or moved without changing them.
"""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import MISSING, field, fields, is_dataclass
from functools import cache
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import numpy as np
from numpy.typing import NDArray

from ntlstream import alert_codec
from ntlstream.records import Alert, Evidence, Floats

Arrays = dict[str, NDArray[Any]]
Part = TypeVar("Part")

_CODECS: dict[type, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    Alert: (alert_codec.to_fields, alert_codec.from_fields),
    Evidence: (alert_codec.evidence_to_fields, alert_codec.evidence_from_fields),
}

_hints: Callable[[type], dict[str, Any]] = cache(get_type_hints)


def stored(name: str, default: Any = MISSING) -> Any:
    """Declares a dataclass field. In a bundle, one that is itself a dataclass needs no name."""
    if default is MISSING:
        return field(metadata={"stored": name})
    return field(default_factory=lambda: deepcopy(default), metadata={"stored": name})


def to_arrays(part: Any) -> Arrays:
    arrays: Arrays = {}
    for each in fields(part):
        value = getattr(part, each.name)
        if is_dataclass(value):
            arrays |= to_arrays(value)
        else:
            arrays[each.metadata["stored"]] = np.asarray(value)
    return arrays


def from_arrays(kind: type[Part], arrays: Arrays) -> Part:
    hints, values = _hints(kind), {}
    for each in fields(kind):  # type: ignore[arg-type]
        if "stored" in each.metadata:
            array = arrays[each.metadata["stored"]]
            values[each.name] = array if array.ndim else array.item()
        else:
            values[each.name] = from_arrays(hints[each.name], arrays)
    return kind(**values)


def under(prefix: str, arrays: Arrays) -> Arrays:
    own = [name for name in arrays if name.startswith(f"{prefix}.")]
    return {name.removeprefix(f"{prefix}."): arrays[name] for name in own}


def to_plain(value: Any) -> Any:
    """As the dicts, lists and numbers that JSON and MessagePack take."""
    kind: type = type(value)
    return _writer(kind)(value)


@cache
def _writer(kind: type) -> Callable[[Any], Any]:
    """It is chosen once for each type, as a snapshot is taken with every commit."""
    if kind in _CODECS:
        return _CODECS[kind][0]
    if is_dataclass(kind):
        names = [(each.metadata["stored"], each.name) for each in fields(kind)]
        return lambda value: {key: to_plain(getattr(value, name)) for key, name in names}
    if issubclass(kind, np.ndarray):
        return lambda value: [value.shape, np.asarray(value, "<f8").tobytes()]
    if issubclass(kind, list):
        return lambda value: [to_plain(each) for each in value]
    return lambda value: value


def from_plain(kind: Any, plain: Any) -> Any:
    if kind in _CODECS:
        return _CODECS[kind][1](plain)
    if isinstance(kind, type) and is_dataclass(kind):
        hints = _hints(kind)
        return kind(
            **{f.name: from_plain(hints[f.name], plain[f.metadata["stored"]]) for f in fields(kind)}
        )
    if (origin := get_origin(kind)) is np.ndarray or kind == Floats:
        return np.frombuffer(plain[1], "<f8").reshape(plain[0]).astype(np.float64)
    if origin is list:
        return [from_plain(get_args(kind)[0], each) for each in plain]
    return tuple(plain) if origin is tuple else plain
