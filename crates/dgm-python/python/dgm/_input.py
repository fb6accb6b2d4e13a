"""Frames, arrays, text and paths, as rows that are yet to be read."""

import errno
import io
import json
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

import numpy as np

from dgm import _arguments, _buffers
from dgm._native import Error, Source


class Reading(TypedDict, total=False):
    """How the rows of any job are read."""

    label: str | None
    """The column that holds labels."""
    labels: Any
    """A label for each row, or a file of them. `None` or NaN means unlabelled."""
    children: Any
    """For linked tables, a list of the tables whose rows belong to these, or a dict of them by name."""
    sheet: str | None
    """The sheet of a workbook."""
    array: str | None
    """The array of an `.npz` file."""


class Input(NamedTuple):
    """Rows, with a word on what held them, and the options of reading."""

    source: Source
    container: str | None = None
    columns: Sequence[tuple[str, str]] = ()
    missing: Sequence[str] = ()
    shape: str | None = None
    size: str | None = None
    text: str | None = None
    array: str | None = None
    sheet: str | None = None
    label: str | None = None
    labels: Source | None = None
    children: Sequence[Source] = ()


def library_of(data: Any) -> str | None:
    """`pandas`, `polars`, `arrow` or `numpy`; `None` for a path or text. It imports nothing."""
    for library in ("pandas", "polars"):
        module = sys.modules.get(library)
        if module is not None and isinstance(data, module.DataFrame):
            return library
    if isinstance(data, np.ndarray):
        return "numpy"
    return "arrow" if hasattr(data, "__arrow_c_stream__") else None


def tidy(data: Any) -> Any:
    """A series or a lazy frame as a frame, and nested lists of numbers as an array."""
    if type(data).__name__ in ("Series", "LazyFrame") and type(data).__module__.startswith(("pandas", "polars")):
        return data.to_frame() if hasattr(data, "to_frame") else data.collect()
    if isinstance(data, list | tuple) and not all(isinstance(row, str) for row in data):
        return np.asarray(data)
    return np.asarray(data) if hasattr(data, "__array__") and library_of(data) is None else data


def _of_array(name: str, array: Any) -> Source:
    if array.dtype.names:
        return Source.of_columns(name, len(array), [(field, _field(array[field])) for field in array.dtype.names])
    if array.dtype.kind not in "biuf":
        raise TypeError(f"`{name}` is an array of {array.dtype}; give an array of numbers, or a data frame")
    if np.ma.is_masked(array):
        array = array.astype(float).filled(np.nan)
    content = io.BytesIO()
    np.save(content, np.asarray(array, np.float32 if array.dtype == np.float16 else None), allow_pickle=False)
    return Source.of_bytes(name, content.getvalue())


def _field(values: Any) -> _buffers.Column:
    if values.ndim == 1 and values.dtype == object and all(value is None or isinstance(value, str) for value in values):
        return _buffers.Column("U", len(values), values.tolist())
    return _buffers.column(values) if values.ndim == 1 else _buffers.Column("+s", len(values), None)


def source(name: str, data: Any) -> Source:
    """`name` is that of the argument, which messages call the rows by."""
    match library_of(data):
        case "pandas":
            from dgm import _pandas

            return Source.of_columns(name, len(data), _pandas.columns(data))
        case "polars" | "arrow":
            return Source.of_arrow(name, data)
        case "numpy":
            return _of_array(name, data)
    if isinstance(data, list | tuple):
        return Source.of_bytes(name, "".join(f"{line}\n" for line in data).encode())
    if not isinstance(data, str | os.PathLike):
        raise TypeError(
            f"`{name}` must be a data frame, an Arrow table, an array, a path or a list of lines, not {type(data).__name__}"
        )
    return Source.at(existing(name, data))


def existing(name: str, value: Any) -> str:
    path = _arguments.path(name, value)
    if not path.startswith("@") and not os.path.exists(path):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path[:200])
    return path


def container(data: Any) -> dict[str, Any]:
    """What it takes to give rows back as these came. It has none of their values."""
    library = library_of(data)
    if library == "numpy" and data.dtype.names:
        return {"library": library, "structured": True}
    if library == "numpy":
        return {"library": library, "dtype": data.dtype.str, "shape": list(data.shape[1:])}
    if library == "pandas" and data.columns.dtype.kind in "iu":
        return {"library": library, "numbered": True}
    return {"library": library} if library else {}


def _labels(name: str, labels: Any) -> Source | None:
    if labels is None or isinstance(labels, str | os.PathLike):
        return None if labels is None else source(name, labels)
    array = np.asarray(labels)
    if array.dtype.kind in "iuf":
        return _of_array(name, array)
    cells = [_arguments.cell(label) for label in array.ravel()]
    if any("\n" in cell for cell in cells):
        raise Error(f"`{name}` has a label of several lines")
    return source(name, cells)


def read(name: str, data: Any, reading: Mapping[str, Any]) -> Input:
    if unknown := reading.keys() - Reading.__annotations__.keys():
        raise TypeError(f"there is no argument `{min(unknown)}`")
    children = reading.get("children")
    if not isinstance(children, Mapping):
        tables = [] if children is None else children if isinstance(children, list | tuple) else [children]
        children = {f"child_{number}": child for number, child in enumerate(tables, 1)}
    held = container(data)
    return Input(
        source(name, data),
        json.dumps(held) if held else None,
        array=_arguments.optional_text(reading.get("array")),
        sheet=_arguments.optional_text(reading.get("sheet")),
        label=_arguments.optional_text(reading.get("label")),
        labels=_labels("labels", reading.get("labels")),
        children=[source(str(own), tidy(child)) for own, child in children.items()],
    )
