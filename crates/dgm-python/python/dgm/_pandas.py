"""pandas' frames from and to buffers. It is imported only once there is such a frame."""

import datetime
import decimal
from typing import Any

import numpy as np
import pandas as pd

from dgm._buffers import Column, array_of, column, gaps_of

_NESTED = (list, tuple, set, dict, np.ndarray)
_MASKED = (pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray)
# What `infer_dtype` calls Python's objects, and the dtype that holds them.
_OBJECTS = {
    "boolean": "boolean",
    "integer": "Int64",
    "floating": "float64",
    "mixed-integer-float": "float64",
    "decimal": "float64",
}


def columns(frame: Any) -> list[tuple[str, Column]]:
    return [(str(name), _column(series.array)) for name, series in frame.items()]


def _column(array: Any) -> Column:
    if isinstance(array, pd.Categorical):
        categories = _column(array.categories.array)
        return column(array.codes, array.codes < 0)._replace(categories=categories, ordered=bool(array.ordered))
    if isinstance(array, _MASKED):
        return column(array.to_numpy(array.dtype.numpy_dtype, na_value=0), array.isna())._replace(
            dtype=array.dtype.name
        )
    if isinstance(array.dtype, pd.DatetimeTZDtype):
        return column(np.asarray(array.tz_convert(None)), zone=_zone(array.tz))
    if isinstance(array.dtype, pd.StringDtype):
        name = "str" if array.dtype.name == "str" else f"string[{array.dtype.storage}]"
        return Column("U", len(array), np.asarray(array, object).tolist(), dtype=name)
    if isinstance(array.dtype, pd.PeriodDtype):
        return column(np.asarray(array.to_timestamp()))._replace(dtype=array.dtype.name)
    if isinstance(array.dtype, pd.ArrowDtype):
        return _of_arrow(array)
    values = np.asarray(array)
    return _of_objects(values) if values.dtype == object else column(values)


def _of_arrow(array: Any) -> Column:
    plain = array.__arrow_array__().to_pandas(integer_object_nulls=True).array
    name = "string[pyarrow]:arrow" if array.dtype.name == "string[pyarrow]" else array.dtype.name
    own = _column(plain)
    # A categorical's name could hold its categories.
    return own if own.categories or own.format == "+s" else own._replace(dtype=name)


def _zone(zone: datetime.tzinfo) -> str:
    """Its name in the IANA database, or else its offset."""
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return str(name)
    if offset := zone.utcoffset(None):
        minutes = abs(offset) // datetime.timedelta(minutes=1)
        return f"{'-' if offset.days < 0 else '+'}{minutes // 60:02}:{minutes % 60:02}"
    return str(getattr(zone, "_filename", "")).partition("zoneinfo/")[2] or "UTC"


def _of_objects(values: Any) -> Column:
    kind, rows = pd.api.types.infer_dtype(values), len(values)
    if kind == "string":
        return Column("U", rows, values.tolist(), dtype="object")
    gaps = pd.isna(values)
    kind = pd.api.types.infer_dtype(values[~gaps])
    if kind == "empty":
        return Column("n", rows, None, dtype="object")
    if any(isinstance(value, _NESTED) for value in values):
        return Column("+s", rows, None)
    present = pd.Series(np.where(gaps, None, values), dtype=object)
    try:
        if kind in _OBJECTS:
            return _column(present.astype(_OBJECTS[kind]).array)._replace(dtype=f"object:{kind}")
        if kind == "date":
            return column(present.to_numpy().astype("M8[us]"))._replace(dtype="object:date")
        if kind == "datetime":
            return _column(pd.to_datetime(present).array)._replace(dtype="object:datetime")
        if kind == "time":
            lengths = pd.to_timedelta(present.map(str, na_action="ignore")).to_numpy().astype("m8[us]")
            return column(lengths)._replace(format="ttu")
    except (OverflowError, TypeError, ValueError):
        pass  # Such as huge integers or mixed zones, which text can hold.
    return Column("U", rows, present.map(str, na_action="ignore").tolist(), dtype="object")


def frame(batches: list[list[tuple[str, Column]]], index: Any = None) -> Any:
    """The frame of some batches of columns."""
    frames = []
    for batch in batches:
        own = pd.DataFrame({place: _series(column) for place, (_, column) in enumerate(batch)}, copy=False)
        own.columns = [name for name, _ in batch]
        frames.append(own)
    whole = frames[0] if len(frames) == 1 else pd.concat(frames, ignore_index=True)
    if index is not None:
        whole.index = index
    return whole


def _series(own: Column) -> Any:
    values, gaps, (dtype, _, kind) = array_of(own), gaps_of(own), (own.dtype or "").rpartition(":")
    if own.categories is not None:
        categories = pd.Index(_series(Column(*own.categories)))
        return pd.Categorical.from_codes(np.where(gaps, -1, values.astype(np.int64)), categories, own.ordered)
    if own.gaps is not None and values.dtype.kind in "biu":
        values = (pd.arrays.BooleanArray if values.dtype == bool else pd.arrays.IntegerArray)(values, gaps)
    if own.format.startswith("ts") and own.format[4:]:
        values = pd.array(values).tz_localize("UTC").tz_convert(own.format[4:])
    if own.format.startswith("tt"):
        return (pd.Timestamp(0) + pd.Series(values)).dt.time
    if own.dtype is None:
        return values
    series = pd.Series(values, dtype=object if values.dtype == object else None)
    if dtype == "object":
        series = series.dt.date if kind == "date" else series
        series = series.map(lambda value: decimal.Decimal(repr(value))) if kind == "decimal" else series
        return series.astype(object).where(~gaps, None)
    return series.dt.to_period(own.dtype[7:-1]) if own.dtype.startswith("period") else series.astype(_dtype(own.dtype))


def _dtype(name: str) -> Any:
    # pandas cannot read back these two of its own names.
    if name.startswith("decimal") or name.endswith(":arrow"):
        import pyarrow as pa

        digits = name.partition("(")[2].partition(")")[0]
        return pd.ArrowDtype(pa.decimal128(*map(int, digits.split(","))) if digits else pa.string())
    return name


def filled(original: Any, batches: list[list[tuple[str, Column]]], draws: int | None) -> Any:
    """A copy of `original`, or one for each draw, with the cells that the batches have filled."""
    rows = len(original)
    result = original.copy() if draws is None else original.iloc[np.tile(np.arange(rows), draws)].copy()
    for place in range(original.shape[1]):
        own = result.iloc[:, place].reset_index(drop=True)
        parts = [batch[place + (draws is not None)][1] for batch in batches]
        if all(part.values is None for part in parts):
            continue
        new = pd.concat([pd.Series(_series(part)) for part in parts], ignore_index=True)
        changes = _changes(own, new)
        if changes.any():
            result.isetitem(place, _merged(own, new, changes).set_axis(result.index))
    if draws is not None:
        result.insert(0, "draw", np.repeat(np.arange(1, draws + 1), rows), allow_duplicates=True)
    return result


def _changes(own: Any, new: Any) -> Any:
    """Where a gap was filled. Besides a null, a gap may be an empty string or a mark that the model was told of."""
    differs = own.isna().to_numpy(copy=True)
    if own.dtype == new.dtype:
        differs |= (own != new).to_numpy(bool, na_value=True)
    elif isinstance(own.dtype, pd.CategoricalDtype):
        differs |= own.astype(str).to_numpy() != new.astype(str).to_numpy()
    if own.dtype == object:
        # Objects that went as text come back as text.
        differs &= own.isna().to_numpy() | (own.astype(str).to_numpy() != new.astype(str).to_numpy())
    return differs & new.notna().to_numpy()


def _merged(own: Any, new: Any, changes: Any) -> Any:
    if isinstance(own.dtype, pd.CategoricalDtype):
        known = {str(category): category for category in own.cat.categories}
        fills = [known.get(str(value), value) for value in new[changes]]
        merged = own.cat.add_categories([value for value in dict.fromkeys(fills) if str(value) not in known])
        merged[changes] = fills
        return merged
    if own.isna().all():
        return new
    return (
        own.where(~changes, new) if own.dtype == new.dtype else own.astype(object).where(~changes, new.astype(object))
    )
