"""What comes back is of the type, and has the dtypes, that went in."""

import datetime
import decimal
import subprocess
import sys

import dgm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

ROWS = 240


def of_every_dtype():
    rng = np.random.default_rng(1)
    small, words = rng.integers(0, 50, ROWS), rng.choice(["low", "mid", "high"], ROWS)
    times = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 3e7, ROWS), "s"))
    columns = {
        "int8": small.astype("int8"),
        "uint32": rng.integers(0, 900, ROWS).astype("uint32"),
        "float32": rng.normal(size=ROWS).astype("float32"),
        "nullable": pd.array(rng.integers(0, 30, ROWS), "Int16"),
        "real": pd.array(rng.normal(size=ROWS), "Float64"),
        "flag": rng.random(ROWS) < 0.5,
        "maybe": pd.array(rng.random(ROWS) < 0.5, "boolean"),
        "object": pd.Series(rng.choice(["NA", "None", " spaced", "=1+1"], ROWS), dtype=object),
        "string": pd.array(rng.choice(["10", "20", "35"], ROWS), "string"),
        "grade": pd.Categorical(words, ["low", "mid", "high"], ordered=True),
        "floor": pd.Categorical(rng.choice([7, 3, 11], ROWS)),
        "naive": times.sample(frac=1, random_state=0).to_numpy().astype("M8[ms]"),
        "zoned": times.dt.tz_localize("UTC").dt.tz_convert("Europe/Paris"),
        "wait": pd.to_timedelta(rng.integers(0, 9000, ROWS), "s"),
        "day": [datetime.date(2020, 1, 1) + datetime.timedelta(int(days)) for days in rng.integers(0, 900, ROWS)],
        "clock": [datetime.time(int(hour), 30) for hour in rng.integers(0, 24, ROWS)],
        "price": [decimal.Decimal(int(cents)) / 100 for cents in rng.integers(1, 9999, ROWS)],
        "written": [f"{day:02}/03/2024" for day in rng.integers(1, 29, ROWS)],
        "arrow": pd.array(rng.integers(0, 70, ROWS), "int32[pyarrow]"),
    }
    return pd.DataFrame(columns).set_axis([f"r{row}" for row in range(ROWS)])


def with_gaps(frame):
    frame, rng = frame.copy(), np.random.default_rng(2)
    for name in frame.columns.drop(["int8", "uint32", "flag"]):
        frame.loc[rng.random(len(frame)) < 0.1, name] = None
    return frame


def test_samples_of_pandas_have_its_dtypes_and_its_values(tmp_path):
    frame = of_every_dtype()
    dgm.fit(frame, epochs=2, seed=1).save(tmp_path / "model.safetensors")
    new = dgm.load(tmp_path / "model.safetensors").sample(500, seed=1)
    pd.testing.assert_series_equal(new.dtypes, frame.dtypes)
    assert list(new["grade"].cat.categories) == ["low", "mid", "high"]
    for name in ["object", "string", "floor"]:
        assert set(new[name]) == set(frame[name])
    for name in ["day", "clock", "price"]:
        assert type(new[name].iloc[0]) is type(frame[name].iloc[0])
    for name in ["int8", "float32", "naive", "zoned", "wait", "day", "price"]:
        assert frame[name].min() <= new[name].sort_values().iloc[250] <= frame[name].max()
    assert new["written"].str.fullmatch(r"\d\d/0\d/2024").all()


def test_impute_changes_only_the_gaps():
    frame = with_gaps(of_every_dtype()).assign(notes=lambda own: [[row] for row in range(len(own))])
    before, model = frame.copy(), dgm.fit(frame.drop(columns="notes"), epochs=2, seed=1)
    filled = model.impute(frame, all=True)
    pd.testing.assert_frame_equal(frame, before)
    pd.testing.assert_series_equal(filled.dtypes, frame.dtypes)
    assert filled.index.equals(frame.index) and not filled.isna().any().any()
    for name, column in frame.items():
        pd.testing.assert_series_equal(filled[name][column.notna()], column.dropna(), check_exact=True)
    drawn = model.impute(frame, draws=2, seed=1, all=True)
    assert list(drawn["draw"]) == [1] * ROWS + [2] * ROWS and list(drawn.index) == 2 * list(frame.index)
    assert (drawn["real"].iloc[:ROWS] != drawn["real"].iloc[ROWS:]).sum() == frame["real"].isna().sum()


def test_polars_and_arrow_keep_their_types():
    table = pa.Table.from_pandas(with_gaps(of_every_dtype()), preserve_index=False).drop_columns("floor")
    frame = pl.DataFrame(table).with_columns(
        pl.col("grade").cast(pl.String).cast(pl.Enum(["low", "mid", "high"])), pl.col("string").cast(pl.Categorical)
    )
    model = dgm.fit(frame, epochs=2, seed=1)
    assert model.sample(300, seed=1).schema == frame.schema
    filled = model.impute(frame, all=True)
    assert filled.schema == frame.schema and sum(filled.null_count().row(0)) == 0
    for name in frame.columns:
        assert_frame_equal(filled.select(name).filter(frame[name].is_not_null()), frame.select(name).drop_nulls())
    chunked = pa.concat_tables([table.slice(0, 7), table.slice(7)])
    assert dgm.fit(chunked, epochs=2, seed=1).sample(300, seed=1).schema.types == table.schema.types
    assert model.impute(chunked).schema == table.schema
    assert model.score(chunked)["log_prob"].to_pylist() == model.score(frame)["log_prob"].to_list()


def test_arrays_keep_their_dtype_and_their_shape():
    rng = np.random.default_rng(3)
    for array in [
        rng.normal(size=(60, 3)).astype("float32"),
        rng.integers(-5, 5, 60).astype("int16"),
        rng.random((60, 4)) < 0.5,
        rng.integers(0, 256, (20, 6, 6, 1)).astype("uint8"),
    ]:
        new = dgm.fit(array, "made", epochs=1, seed=1).sample(5, seed=1)
        assert (new.dtype, new.shape[1:]) == (array.dtype, array.shape[1:])
    red = np.zeros((30, 3, 6, 6), "uint8")
    red[:, 0] = rng.integers(200, 256, (30, 6, 6))
    with pytest.warns(dgm.Note, match="channels first"):
        new = dgm.fit(red, "vae", epochs=30, seed=1).sample(5, seed=1)
    assert new.shape == (5, 3, 6, 6) and new[:, 0].mean() > 150 > new[:, 1:].mean()
    records = np.rec.fromarrays([rng.integers(0, 9, 90), rng.choice(["a", "b"], 90)], names="size,kind")
    assert set(dgm.fit(records, epochs=1, seed=1).sample(50, seed=1)["kind"]) == {"a", "b"}


def test_no_person_and_no_rare_category_reaches_a_model_or_a_dtype(tmp_path):
    rng = np.random.default_rng(4)
    illness = pd.Categorical(["kuru"] + ["flu", "cold"] * 100, ["unused", "kuru", "flu", "cold"])
    frame = pd.DataFrame({"ssn": rng.integers(10**8, 10**9, 201), "illness": illness, "age": rng.integers(20, 80, 201)})
    with pytest.warns(dgm.Note) as notes:
        model = dgm.fit(frame, epochs=2, seed=1)
    assert any("`ssn`" in str(note.message) for note in notes) and notes[0].filename == __file__
    new = model.sample(500, seed=1)
    assert list(new["illness"].cat.categories) == ["flu", "cold", "(other)"]
    assert new["ssn"].dtype == "int64" and not set(new["ssn"]) & set(frame["ssn"])
    model.save(tmp_path / "model.safetensors")
    content = (tmp_path / "model.safetensors").read_bytes()
    assert not any(str(secret).encode() in content for secret in ["kuru", "unused", *frame["ssn"]])


def test_a_nested_column_is_refused_by_name():
    frame = pd.DataFrame({"x": np.arange(30) % 7, "tags": [["a"]] * 30})
    for data in [frame, pl.DataFrame(frame), pa.table(frame)]:
        with pytest.raises(dgm.Error, match=r'column `tags` is nested.*columns=\{"tags": "ignore"\}'):
            dgm.fit(data, epochs=1)
        assert dgm.inspect(data, columns={"tags": "ignore"})["rows"] == 30


def test_only_numpy_is_needed_and_pandas_needs_no_pyarrow():
    start = "import sys, dgm; assert not {'pandas', 'polars', 'pyarrow', 'sklearn'} & set(sys.modules)"
    use = "sys.modules['pyarrow'] = None; import pandas as pd; frame = pd.DataFrame({'a': ['x', 'y'] * 20, 'b': [1, 5] * 20})"
    check = "assert dgm.fit(frame, epochs=1).sample(9).dtypes.equals(frame.dtypes)"
    subprocess.run([sys.executable, "-c", f"{start}; {use}; {check}"], check=True)
