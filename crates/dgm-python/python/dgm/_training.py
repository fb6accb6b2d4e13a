"""The jobs that begin with rows, and no model."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from dgm import _arguments, _input, _native
from dgm._arguments import PathLike, optional_path, optional_text, optional_whole, seed_or_fresh, texts
from dgm._model import Model
from dgm._progress import Meter


def _table(
    data: Any,
    time: float | None,
    *,
    columns: Mapping[Any, str] | None = None,
    missing: Any = None,
    shape: tuple[int, ...] | None = None,
    size: int | tuple[int, int] | None = None,
    text: str | None = None,
    sequence: Any = None,
    key: Any = None,
    order_by: Any = None,
    **reading: Any,
) -> tuple[_input.Input, tuple[bool, str | None, float | None]]:
    """The rows, and the plan for them."""
    is_sequences = sequence is not None and sequence is not False
    roles = {
        "sequence": sequence if is_sequences else None,
        "key": key,
        "label": reading.get("label"),
        "labels": reading.get("labels"),
    }
    if len(given := [name for name, value in roles.items() if value is not None]) > 1:
        raise _native.Error(f"`{given[0]}` and `{given[1]}` cannot both be given")
    if (key is None) != (reading.get("children") is None):
        raise _native.Error("`children` and `key` go together")
    if columns is not None and not isinstance(columns, Mapping):
        raise TypeError('`columns` must give a type for each name, as in {"postcode": "category"}')
    data = _input.tidy(data)
    rows = _input.read("data", data, reading)
    rows = rows._replace(
        columns=[(str(name), str(kind)) for name, kind in (columns or {}).items()],
        missing=texts(missing),
        shape=_arguments.dimensions(shape),
        size=_arguments.dimensions(size),
        text=optional_text(text) or ("lines" if isinstance(data, list | tuple) else None),
        label=optional_text(sequence if is_sequences and sequence is not True else key) or rows.label,
    )
    return rows, (is_sequences, optional_text(order_by), _arguments.seconds(time))


def fit(
    data: Any,
    model: str | None = None,
    time: float | None = None,
    epochs: int | None = None,
    seed: int | None = None,
    *,
    columns: Mapping[Any, str] | None = None,
    missing: Any = None,
    rules: str | Iterable[str] | None = None,
    find_rules: bool = True,
    keep_rare: bool = False,
    condition: Any = None,
    label: Any = None,
    labels: Any = None,
    labelled: int | None = None,
    sequence: Any = None,
    children: Any = None,
    key: Any = None,
    order_by: Any = None,
    text: str | None = None,
    shape: tuple[int, ...] | None = None,
    size: int | tuple[int, int] | None = None,
    binarize: bool = False,
    to: Any = None,
    valid: Any = None,
    valid_labels: Any = None,
    sheet: str | None = None,
    array: str | None = None,
    output: PathLike | None = None,
    resume: Model | PathLike | None = None,
    log: PathLike | None = None,
    preview: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    **more_settings: Any,
) -> Model:
    """Trains a model on a pandas or Polars frame, an Arrow table, a NumPy array, a list of lines or a path.

    With neither `time` nor `epochs`, it stops by itself. Whatever is held back or passed over is a `dgm.Note`.

    model: a name from `dgm.models()`; by default one that suits the data.
    time: a budget in seconds. Layer sizes and the schedule adapt to it.
    seed: with the same data and `epochs`, it gives the same model as the command does.
    columns: types that overrule what is found, as in `{"postcode": "category"}`: `real`, `integer`, `category`, `date`,
        `date:PATTERN`, `duration`, `id` or `ignore`.
    missing: values that mark a gap, besides nulls.
    rules, find_rules: rules that every sample keeps, such as `"end >= start"`; whether to look for others.
    keep_rare: keeps values that fewer than five people have. The model and its samples are then not for sharing.
    condition: columns that the others are modelled given.
    label, labels, labelled: the column of labels, or a label for each row; how many of them to keep.
    sequence: the column whose value names a row's sequence, or `True` if all rows are one.
    children, key: tables whose rows belong to these, as a list or a dict by name; the column that links them.
    order_by: the column that puts those steps or children in order, or `"none"`; by default the table's time.
    text: `"lines"` or `"whole"`, to take a file or a list as text.
    shape, size: `(height, width, channels)`, to take flat rows as images; what to resize images to.
    binarize: treats grey levels as probabilities.
    to: the images to translate `data` into.
    valid, valid_labels: rows for early stopping, in place of a random part of `data`.
    sheet, array: which sheet of a workbook, or which array of an `.npz` file.
    output: a model file to save to, at intervals, on Ctrl-C and at the end.
    resume: a model, or such a file, to go on training with the same data.
    log, preview: a `.csv` file of losses, and a `.png` file of samples, to write at each validation.
    settings, and any other keyword: settings of the model or the trainer, from `dgm.models(name)`.
    """
    reading = {"label": label, "labels": labels, "children": children, "sheet": sheet, "array": array}
    rows, plan = _table(
        data,
        time,
        columns=columns,
        missing=missing,
        shape=shape,
        size=size,
        text=text,
        sequence=sequence,
        key=key,
        order_by=order_by,
        **reading,
    )
    if valid is not None:
        valid = _input.read("valid", _input.tidy(valid), {"labels": valid_labels, "sheet": sheet, "array": array})
        valid = valid._replace(label=rows.label, shape=rows.shape)
    with Meter("fitting") as meter:
        if resume is not None and not isinstance(resume, Model):
            resume = Model(
                _native.Model.load(meter, str(_native.Model.resume_point(_input.existing("resume", resume))))
            )
        how = {
            "model": optional_text(model),
            "epochs": optional_whole("epochs", epochs),
            "seed": optional_whole("seed", seed, 0),
            "valid": valid,
            "to": None if to is None else _input.read("to", _input.tidy(to), {}),
            "settings": _arguments.settings({**(settings or {}), **more_settings}),
            "condition": texts(condition),
            "rules": texts(rules),
            "find_rules": bool(find_rules),
            "keep_rare": bool(keep_rare),
            "binarize": bool(binarize),
            "labelled": optional_whole("labelled", labelled, 0),
            "has_labels": label is not None or labels is not None,
            "resume": None if resume is None else resume._native,
            "output": optional_path("output", output),
            "log": optional_path("log", log),
            "preview": optional_path("preview", preview),
        }
        return Model(_native.fit(meter, rows, plan, how))


def inspect(data: Any, *, time: float | None = None, **reading: Any) -> dict[str, Any]:
    """How `data` is read: its `columns`, its `rules`, the default `model` and what would be `held_back`.

    It takes the keywords of `fit` that say how rows are read.
    """
    with Meter("inspecting") as meter:
        return dict(json.loads(_native.inspect(meter, *_table(data, time, **reading))))


def compare(
    data: Any,
    models: str | Iterable[str] | None = None,
    time: float | None = None,
    seed: int | None = None,
    **reading: Any,
) -> list[dict[str, Any]]:
    """Fits several `models` and simple baselines within `time`, and gives each one's `rank` and `nll` on held-out rows, best first.

    It takes the keywords of `fit` that say how rows are read.
    """
    with Meter("comparing") as meter:
        return list(
            json.loads(_native.compare(meter, *_table(data, time, **reading), texts(models), seed_or_fresh(seed)))
        )


def demo(folder: PathLike = "dgm-demo", seed: int | None = None) -> list[dict[str, Any]]:
    """Trains one model of each family on built-in digits, writes pictures into `folder`, and gives their figures."""
    with Meter("fitting") as meter:
        return list(json.loads(_native.demo(meter, _arguments.path("folder", folder), seed_or_fresh(seed))))


def models(name: str | None = None) -> Any:
    """A list of the models and what each can do; or the one of this `name`, with its `settings` and their defaults."""
    return json.loads(_native.models(optional_text(name)))
