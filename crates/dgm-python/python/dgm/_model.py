"""A trained model, and its jobs."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Unpack

from dgm import _arguments, _input, _native, _output
from dgm._arguments import PathLike, optional_whole, seed_or_fresh, whole
from dgm._input import Reading
from dgm._progress import Meter, warn
from dgm._report import Report


class Model:
    """A trained model, from `dgm.fit` or `dgm.load`. It pickles, and any number of threads may use it at once.

    `data` is a pandas or Polars frame, an Arrow table, a NumPy array, a list of lines or a path, and results come back in the
    same kind of thing. A frame's columns are matched by name. With an `output`, a job writes that file or folder, in the
    format that its name asks for, and returns `None`. The other keywords say how `data` is read: `label`, `labels`,
    `children`, `sheet` and `array`, as in `dgm.fit`.
    """

    def __init__(self, native: _native.Model) -> None:
        container, has_header, self._children = native.origin()
        self._native = native
        self._container: dict[str, Any] = (
            json.loads(container) if container else {} if has_header else {"library": "numpy"}
        )

    def __reduce__(self) -> tuple[Callable[[bytes], "Model"], tuple[bytes]]:
        with Meter("saving") as meter:
            return _unpickle, (self._native.to_bytes(meter),)

    def __repr__(self) -> str:
        info = self.info()
        return f"<dgm.Model {info['model']}: {info['columns']} columns, {info['parameters']} parameters, {info['epochs']} epochs>"

    def info(self) -> dict[str, Any]:
        """What it holds, as `dgm info --json` gives it: its `model`, `settings`, `rules` and `warnings`, among others."""
        return dict(json.loads(self._native.info()))

    def save(self, path: PathLike) -> None:
        """Writes a model file, whole or not at all. `dgm.load` and the command both open it."""
        with Meter("saving") as meter:
            self._native.save(meter, _arguments.path("path", path))

    def sample(
        self,
        n: int = 100,
        given: Mapping[Any, Any] | str | Iterable[str] | None = None,
        seed: int | None = None,
        *,
        temperature: float | None = None,
        prompt: str = "",
        length: int | None = None,
        size: int | tuple[int, int] | None = None,
        noise: bool | None = None,
        output: PathLike | None = None,
        **sampler: Any,
    ) -> Any:
        """`n` new rows, images, texts or whole sequences, in the type and the dtypes that it was fitted on.

        Linked tables come as a list, of the parents and then each table of children. Audio comes as a list of clips of μ-law levels.

        given: cells that every row has, as in `{"sex": "female"}`, where `None` is a gap; or conditions, as in `["tenure>60"]`.
        temperature: scales the noise of a flow or a diffusion, or softens a model of text.
        prompt, length: the start of each text; the characters of a text, the rows of a sequence or the samples of a clip.
        size: of each image, for a model that can draw any.
        noise: whether a VAE adds its decoder's noise to images.
        sampler: settings such as a diffusion's `guidance`.
        """
        is_cells = isinstance(given, Mapping)
        draw = {
            "given": [(str(name), _arguments.cell(value)) for name, value in given.items()]
            if isinstance(given, Mapping)
            else [],
            "conditions": [] if is_cells else _arguments.texts(given),
            "temperature": _arguments.optional_real("temperature", temperature),
            "noise": None if noise is None else bool(noise),
            "prompt": str(prompt),
            "length": optional_whole("length", length, 0),
            "size": _arguments.dimensions(size),
        }
        with Meter("sampling") as meter:
            to = _destination(output, self._container)
            rows = self._with(sampler).sample(meter, whole("n", n, 0), draw, seed_or_fresh(seed), to)
        if output is not None:
            return None
        tables = [_output.convert(table, self._container) for table in (rows, *rows.children)]
        return tables if self._children else tables[0]

    def impute(
        self,
        data: Any,
        *,
        draws: int | None = None,
        all: bool = False,
        seed: int | None = None,
        output: PathLike | None = None,
        **reading: Unpack[Reading],
    ) -> Any:
        """A copy of `data` with the best guess in each gap. Its other cells, its dtypes and its index stay as they are.

        draws: gives this many random completions instead, one after another. A frame numbers them in a first column, `draw`.
        all: fills even the gaps that seem to mean "does not apply".
        """
        data, count = _input.tidy(data), optional_whole("draws", draws)
        how = None if count is None else (count, seed_or_fresh(seed))
        rows, container = self._run("imputing", self._native.impute, data, output, reading, how, bool(all))
        if rows is not None and rows.batches and _input.library_of(data) == "pandas":
            from dgm import _pandas

            return _pandas.filled(data, _output.columns(rows), count)
        return rows and _output.convert(rows, container)

    def score(
        self,
        data: Any,
        *,
        explain: bool = False,
        samples: int | None = None,
        output: PathLike | None = None,
        **reading: Unpack[Reading],
    ) -> Any:
        """Each row's `log_prob` in nats, and its `p_value`: the chance that a fresh row is at least as anomalous.

        explain: adds the column that is most to `blame`.
        samples: the importance samples or chains behind an estimate.
        """
        return self._figures(
            "scoring", self._native.score, data, output, reading, optional_whole("samples", samples), bool(explain)
        )

    def predict(self, data: Any, target: Any, *, output: PathLike | None = None, **reading: Unpack[Reading]) -> Any:
        """What the other cells of each row say of its `target` column, which `data` may lack.

        A category has `label`, `probability` and `p_VALUE` for each value. A number has `mean`, and a 90% interval from `low` to `high`.
        """
        return self._figures("predicting", self._native.predict, data, output, reading, str(target))

    def classify(self, data: Any, *, output: PathLike | None = None, **reading: Unpack[Reading]) -> Any:
        """Each row's most probable `label`, and its `probability`."""
        return self._figures("classifying", self._native.classify, data, output, reading)

    def encode(self, data: Any, *, output: PathLike | None = None, **reading: Unpack[Reading]) -> Any:
        """Each row's latent code, in the columns `z1`, `z2` and so on."""
        return self._figures("encoding", self._native.encode, data, output, reading)

    def decode(self, codes: Any, *, output: PathLike | None = None, **reading: Unpack[Reading]) -> Any:
        """The row of each latent code, in the type that the model was fitted on."""
        rows, _ = self._run("decoding", self._native.decode, _input.tidy(codes), output, reading, like=self._container)
        return rows and _output.convert(rows, self._container)

    def reconstruct(self, data: Any, *, output: PathLike | None = None, **reading: Unpack[Reading]) -> Any:
        """Each row, through its latent code and back."""
        rows, container = self._run(
            "reconstructing", self._native.reconstruct, data := _input.tidy(data), output, reading
        )
        return rows and _output.convert(rows, container, _index(data))

    def interpolate(
        self, data: Any, steps: int = 8, *, output: PathLike | None = None, **reading: Unpack[Reading]
    ) -> Any:
        """Paths of `steps` rows through the latent codes: from the first row to the second, and so on."""
        return self._rows("interpolating", self._native.interpolate, data, output, reading, whole("steps", steps, 2))

    def forecast(
        self,
        data: Any,
        steps: int,
        *,
        draws: int | None = None,
        seed: int | None = None,
        output: PathLike | None = None,
        **reading: Unpack[Reading],
    ) -> Any:
        """The next `steps` rows of each sequence: medians, or so many random `draws`. An `output` that ends in `.png` shows their bands."""
        how = whole("steps", steps), optional_whole("draws", draws), seed_or_fresh(seed)
        return self._rows("forecasting", self._native.forecast, data, output, reading, *how)

    def translate(self, data: Any, *, output: PathLike | None = None, **sampler: Any) -> Any:
        """Images of any size, `[n, height, width, channels]`, in the other domain, at a higher resolution or in another pose.

        sampler: `reverse=True` for a `cyclegan`, or the `pose` of a `dr-gan`.
        """
        rows, _ = self._run("translating", self._with(sampler).translate, _input.tidy(data), output, {})
        return rows and _output.convert(rows, {"library": "numpy"})

    def chains(
        self, start: Any, steps: Iterable[int], *, seed: int | None = None, output: PathLike | None = None
    ) -> Any:
        """Markov chains after each of these numbers of `steps`. `start` is how many begin at noise, or the rows that they begin at."""
        how = [whole("steps", step, 0) for step in steps], seed_or_fresh(seed)
        if not isinstance(start, int):
            return self._rows("sampling", self._native.chains_from, start, output, {}, *how)
        with Meter("sampling") as meter:
            rows = self._native.chains(meter, whole("start", start), *how, _destination(output, self._container))
        return None if output is not None else _output.convert(rows, self._container)

    def evaluate(
        self,
        data: Any,
        *,
        train: Any = None,
        metrics: bool = False,
        samples: int | None = None,
        **reading: Unpack[Reading],
    ) -> dict[str, Any]:
        """The mean negative log-likelihood `nll`, its `stderr` and its `kind`, with the other keys of `dgm eval --json`.

        train: the training rows, to check that samples do not copy them.
        metrics: judges samples too, as is always done for a model with no likelihood.
        """
        with Meter("evaluating") as meter:
            rows, seen = _input.read("data", _input.tidy(data), reading), _training_rows(train)
            return dict(
                json.loads(self._native.evaluate(meter, rows, seen, optional_whole("samples", samples), bool(metrics)))
            )

    def report(
        self,
        data: Any,
        *,
        train: Any = None,
        train_children: Any = None,
        show_rows: bool = False,
        **reading: Unpack[Reading],
    ) -> Report:
        """Whether samples are fit to use and to share, judged against `data`: best of all, rows that the model has not seen.

        train, train_children: the training rows, to check that samples do not copy them.
        show_rows: prints the cells of real rows on the page.
        """
        with Meter("judging") as meter:
            rows, seen = _input.read("data", _input.tidy(data), reading), _training_rows(train, train_children)
            return Report(*self._native.report(meter, rows, seen, bool(show_rows)))

    def _with(self, sampler: Mapping[str, Any]) -> _native.Model:
        return self._native.with_sampler(Meter("loading"), _arguments.settings(sampler)) if sampler else self._native

    def _run(
        self,
        label: str,
        job: Callable[..., _native.Rows],
        data: Any,
        output: PathLike | None,
        reading: Mapping[str, Any],
        *arguments: Any,
        like: dict[str, Any] | None = None,
    ) -> tuple[_native.Rows | None, dict[str, Any]]:
        """The rows unless they went to `output`, and the container that they are to come in."""
        container = like or _input.container(data) or self._container
        with Meter(label) as meter:
            rows = job(meter, _input.read("data", data, reading), _destination(output, container), *arguments)
        return rows if output is None else None, container

    def _rows(self, label: str, job: Callable[..., _native.Rows], data: Any, *others: Any) -> Any:
        """For a job that makes rows like those of `data`."""
        rows, container = self._run(label, job, _input.tidy(data), *others)
        return rows and _output.convert(rows, container)

    def _figures(self, label: str, job: Callable[..., _native.Rows], data: Any, *others: Any) -> Any:
        """For a job that says something of each row of `data`."""
        rows, container = self._run(label, job, data := _input.tidy(data), *others)
        return rows and _output.convert(rows, {"library": container.get("library")}, _index(data))


def _destination(output: PathLike | None, container: Mapping[str, Any]) -> str | bool:
    is_array = container.get("library") == "numpy" and not container.get("structured")
    return is_array if output is None else _arguments.path("output", output)


def _index(data: Any) -> Any:
    return data.index if _input.library_of(data) == "pandas" else None


def _training_rows(train: Any, children: Any = None) -> _input.Input | None:
    return None if train is None else _input.read("train", _input.tidy(train), {"children": children})


def _unpickle(content: bytes) -> Model:
    return Model(_native.Model.from_bytes(Meter("loading"), content))


def load(path: PathLike) -> Model:
    """Opens a model file that `Model.save` or the command wrote."""
    with Meter("loading") as meter:
        model = Model(_native.Model.load(meter, _input.existing("path", path)))
    if not model.info()["finished"]:
        warn(
            f"{path} is unfinished: its training was interrupted, so it may be poor and gives no p-values; `resume` finishes it"
        )
    return model
