"""Every kind of input in one form, checked on the way in."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.utils import check_array
from torch import Tensor

from ntlstream.records import Ints

Array = NDArray[Any]


@dataclass(frozen=True)
class Samples:
    """What is scored one by one: a row, a sequence, a patch, a text or a graph."""

    values: Array  # (rows, features)
    starts: Ints  # sample i is values[starts[i] : starts[i + 1]]
    grid: tuple[int, ...]  # how the samples are arranged in X, such as (images, height, width)
    shape: tuple[int, ...]  # what new input must share with the training input
    edges: Sequence[Ints] = ()
    columns: list[str] | None = None  # of a data frame

    def __len__(self) -> int:
        return len(self.starts) - 1

    def place(self, index: int) -> int | tuple[int, ...]:
        """Where a sample is in X."""
        place = tuple(map(int, np.unravel_index(index, self.grid)))
        return place if len(place) > 1 else place[0]

    def index(self, place: Any) -> int:
        try:
            return int(np.ravel_multi_index(tuple(np.atleast_1d(place)), self.grid))
        except (TypeError, ValueError):
            raise ValueError(
                f"answers has the key {place!r}, which is no place among X's "
                f"{' by '.join(map(str, self.grid))} samples. Use the places that query(X) gave."
            ) from None

    def check_against(self, shape: tuple[int, ...], columns: list[str] | None, name: str) -> None:
        """Refuses what differs in kind from the training input."""
        if self.shape[:-1] != shape[:-1]:
            raise ValueError(
                f"X's samples have the shape {self.shape}, but {name} was fitted on {shape}. "
                "Reshape your data to that, or fit again."
            )
        if self.shape != shape:
            raise ValueError(
                f"X has {self.shape[-1]} features, but {name} is expecting {shape[-1]} features "
                "as input. Pass those that it was fitted on."
            )
        for ours, theirs in zip(self.columns or (), columns or (), strict=False):
            if ours != theirs:
                raise ValueError(
                    f"X has the column {ours!r} where {name} was fitted on {theirs!r}. "
                    "Pass the same columns in the same order."
                )

    def stacked(self, chosen: Ints) -> Tensor:
        """(chosen, rows, features), for samples of one length."""
        rows = self.starts[chosen, None] + np.arange(self.starts[1])
        return torch.from_numpy(self.values[rows])

    def packed(self, chosen: Ints) -> tuple[Tensor, Tensor]:
        """Their rows end to end, and (chosen, rows) with 1 where the row is the sample's."""
        parts = [self.values[self.starts[i] : self.starts[i + 1]] for i in chosen]
        members = np.eye(len(parts), dtype=np.float32).repeat([len(part) for part in parts], 1)
        return torch.from_numpy(np.concatenate(parts)), torch.from_numpy(members)


def regular(values: Array, axes: int, given: Any = None) -> Samples:
    """An array whose first `axes` axes count the samples. `given` may name its columns."""
    names = getattr(given, "column_names", getattr(given, "columns", None))
    columns = None if names is None else [str(name) for name in names]
    rows = values.reshape(-1, values.shape[-1])
    starts = np.arange(0, len(rows) + 1, np.prod(values.shape[axes:-1], dtype=int))
    return Samples(rows, starts, values.shape[:axes], values.shape[axes:], columns=columns)


def ragged(parts: Sequence[Array], edges: Sequence[Ints] = ()) -> Samples:
    """Samples with any number of rows each."""
    if not parts:
        raise ValueError("X is empty. Pass at least one sample.")
    for index, part in enumerate(parts):
        if part.shape[1] != parts[0].shape[1]:
            raise ValueError(
                f"X[{index}] has {part.shape[1]} features, and X[0] has {parts[0].shape[1]}. "
                "Give every sample the same features."
            )
    starts = np.cumsum([0, *map(len, parts)])
    return Samples(np.concatenate(parts), starts, (len(parts),), parts[0].shape[1:], edges)


def listed(given: Any, what: str) -> Iterator[tuple[str, Any]]:
    """Each sample of a list, with its name."""
    if isinstance(given, str) or not isinstance(given, Iterable):
        raise ValueError(f"X is a {type(given).__name__}. Pass a list of {what}.")
    return ((f"X[{index}]", each) for index, each in enumerate(given))


def numbers(given: Any, name: str, *layouts: tuple[str, ...]) -> Array:
    """`given` as an array of finite numbers, with the axes of one of the layouts."""
    wanted = " or ".join(f"({', '.join(layout)})" for layout in layouts)
    try:
        values: Array = check_array(
            given,
            dtype=[np.float64, np.float32],
            ensure_all_finite=False,
            ensure_2d=False,
            allow_nd=True,
            ensure_min_samples=0,
        )
    except ValueError as error:
        cause = str(error).splitlines()[0]
        raise ValueError(f"{name} must be numbers in the shape {wanted}: {cause}") from None
    if values.ndim not in map(len, layouts) or not values.size:
        raise ValueError(f"{name} has shape {values.shape}. Reshape your data to {wanted}.")
    if np.ma.isMaskedArray(given):  # what lies under a mask is a filler, such as -9999
        values = np.where(np.ma.getmaskarray(given), np.nan, values)
    if not (finite := np.isfinite(values)).all():
        place = ", ".join(map(str, np.unravel_index(finite.argmin(), values.shape)))
        raise ValueError(
            f"{name}[{place}] is NaN or infinite ({(~finite).sum():,} in all). "
            "Fill in or drop such values first, e.g. with sklearn.impute.SimpleImputer."
        )
    return values
