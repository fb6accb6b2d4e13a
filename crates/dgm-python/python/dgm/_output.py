"""A job's rows, in the kind of container that they came in."""

import importlib.util
import io
import math
from typing import Any

import numpy as np

from dgm._buffers import Column, array_of, gaps_of
from dgm._native import Rows


def usual_library() -> str:
    """For rows that came from a file: the first that is installed."""
    return next((name for name in ("pandas", "polars") if importlib.util.find_spec(name)), "numpy")


def columns(rows: Rows) -> list[list[tuple[str, Column]]]:
    return [[(name, Column(*fields)) for name, fields in batch.columns()] for batch in rows.batches]


def convert(rows: Rows, container: dict[str, Any], index: Any = None) -> Any:
    """`index` is for a frame of pandas."""
    if (texts := rows.texts) is not None:
        return texts
    if (content := rows.npy) is not None:
        array = np.load(io.BytesIO(content))
        return (
            _shaped(array, container)
            if rows.clips is None
            else np.split(array.ravel().astype(np.uint8), np.cumsum(rows.clips)[:-1])
        )
    match container.get("library") or usual_library():
        case "pandas":
            from dgm import _pandas

            frame = _pandas.frame(columns(rows), index)
            if container.get("numbered"):
                frame.columns = [int(name) if name.lstrip("-").isdigit() else name for name in frame.columns]
            return frame
        case "polars":
            return _polars(rows)
        case "arrow":
            import pyarrow as pa

            return pa.concat_tables([pa.table(batch) for batch in rows.batches], promote_options="permissive")
    return np.concatenate([_structured(batch) for batch in columns(rows)])


def _shaped(array: Any, container: dict[str, Any]) -> Any:
    shape, dtype = tuple(container.get("shape", array.shape[1:])), np.dtype(container.get("dtype", array.dtype))
    if math.prod(shape) == math.prod(array.shape[1:]):
        has_channels_first = array.ndim == 4 and shape != array.shape[1:] and len(shape) == 3
        array = (np.moveaxis(array, 3, 1) if has_channels_first else array).reshape(len(array), *shape)
    if dtype.kind in "iu" and array.dtype.kind == "f":
        # Integers can hold no gap.
        return (
            array
            if np.isnan(array).any()
            else array.round().clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)
        )
    return array >= 0.5 if dtype.kind == "b" else array.astype(dtype, copy=False)


def _polars(rows: Rows) -> Any:
    import polars as pl

    frames = []
    for batch in rows.batches:
        frame = pl.DataFrame(batch)
        # Polars takes an ordered dictionary for a plain `Categorical`.
        if pl.Categorical in frame.dtypes:
            each = ((name, Column(*fields)) for name, fields in batch.columns())
            enums = {name: Column(*own.categories).values for name, own in each if own.ordered}
            frame = frame.with_columns(
                pl.col(name).cast(pl.String).cast(pl.Enum(values)) for name, values in enums.items()
            )
        frames.append(frame)
    return pl.concat(frames, how="vertical_relaxed")


def _structured(batch: list[tuple[str, Column]]) -> Any:
    def values(column: Column) -> Any:
        array, gaps = array_of(column), gaps_of(column)
        if column.categories is not None:
            return np.append(array_of(Column(*column.categories)).astype(object), np.array([None]))[
                np.where(gaps, -1, array.astype(int))
            ]
        return np.where(gaps, np.nan, array) if gaps.any() and array.dtype.kind in "biu" else array

    arrays = [values(column) for _, column in batch]
    fields = [(name, array.dtype) for (name, _), array in zip(batch, arrays, strict=True)]
    return np.rec.fromarrays(arrays, np.dtype(fields)).view(np.ndarray)
