"""The command and the module agree, whatever the rows are stored in."""

import datetime
import decimal

import dgm
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest


def test_every_format_and_interface_gives_the_same_samples(orders, model, command, tmp_path):
    orders.to_csv(tmp_path / "a.csv", index=False)
    orders.to_excel(tmp_path / "a.xlsx", index=False)
    orders.set_axis(orders.index * 3 % 401).to_parquet(tmp_path / "snappy.parquet")
    orders.to_parquet(tmp_path / "gzip.parquet", compression="gzip", row_group_size=70)
    pl.DataFrame(orders).write_parquet(tmp_path / "zstd.parquet")
    (tmp_path / "spark").mkdir()
    (tmp_path / "spark/_SUCCESS").touch()
    for number, part in enumerate([orders[:150], orders[150:]]):
        pq.write_table(
            pa.table(part), tmp_path / f"spark/part-{number}.snappy.parquet", flavor="spark", store_schema=False
        )
    expected = model.sample(200, seed=2)
    for name in ["a.csv", "a.xlsx", "snappy.parquet", "gzip.parquet", "zstd.parquet", "spark"]:
        command(f"fit {name} --epochs 40 --seed 1 -o m.safetensors", tmp_path)
        command("sample m.safetensors -n 200 --seed 2 -o new.csv", tmp_path)
        found = pd.read_csv(tmp_path / "new.csv", parse_dates=["placed", "due"])
        pd.testing.assert_frame_equal(found, expected, check_dtype=False, check_exact=True, obj=name)
        loaded = dgm.load(tmp_path / "m.safetensors")
        pd.testing.assert_frame_equal(loaded.score(orders), model.score(tmp_path / name), obj=name)
    model.save(tmp_path / "m.safetensors")
    for name, read in [("new.parquet", pd.read_parquet), ("new.xlsx", pd.read_excel)]:
        command(f"sample m.safetensors -n 200 --seed 2 -o {name}", tmp_path)
        pd.testing.assert_frame_equal(read(tmp_path / name), expected, check_dtype=False, obj=name)


def test_impute_keeps_what_a_parquet_file_holds(orders, model, tmp_path):
    frame = pd.concat([orders] * 40).assign(tags=lambda own: [["a"]] * len(own), cost=decimal.Decimal("1.50"))
    frame.set_axis(pd.Index(range(5, 5 + 2 * len(frame), 2), name="row").to_numpy()).to_parquet(tmp_path / "in.parquet")
    model.impute(tmp_path / "in.parquet", all=True, output=tmp_path / "out.parquet")
    before, after = (pd.read_parquet(tmp_path / name) for name in ["in.parquet", "out.parquet"])
    assert not after.isna().any().any()
    pd.testing.assert_frame_equal(after.where(before.notna()), before, check_exact=True)
    with pytest.raises(dgm.Error, match="`tags` is nested, and would be lost"):
        model.impute(tmp_path / "in.parquet", output=tmp_path / "out.csv")
    with pytest.raises(dgm.Error, match="also an input"):
        model.impute(tmp_path / "in.parquet", output=tmp_path / "in.parquet")


def test_the_folders_of_a_partitioned_table_are_columns(orders, tmp_path):
    table = orders[["weight", "count"]].assign(place=np.where(orders["paid"], "a/b c", "d"))
    table.to_parquet(tmp_path / "parts", partition_cols=["count", "place"])
    found = {column["name"]: column for column in dgm.inspect(tmp_path / "parts")["columns"]}
    assert (found["count"]["type"], found["count"]["values"], found["place"]["values"]) == (
        "integer",
        "1 to 8",
        "a/b c, d",
    )


def test_a_workbook_as_people_keep_it(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Sales")
    sheet["A1"] = "Sales of the spring"
    rows = [["day", "kind", "code", "amount"]]
    for row in range(60):
        day = datetime.date(2024, 3, 1) + datetime.timedelta(row % 28)
        rows.append([day, ["=1+1", "plain"][row % 2], ["007", "042"][row % 3 % 2], None if row == 4 else row % 9 + 0.5])
    for row, cells in enumerate(rows, 3):
        for column, value in enumerate(cells, 2):
            cell = sheet.cell(row, column, value)
            cell.data_type = "s" if isinstance(value, str) else cell.data_type
    sheet["B66"] = "Source: the till"
    book.save(path := tmp_path / "sales.xlsx")

    with pytest.raises(dgm.Error, match=r"no sheet `Costs`; its sheets are Sheet, Sales \(use sheet=NAME\)"):
        dgm.inspect(path, sheet="Costs")
    with pytest.warns(dgm.Note, match="notes below the table"):
        model = dgm.fit(path, sheet="sales", epochs=2, seed=1)
    model.impute(path, sheet="Sales", output=tmp_path / "filled.xlsx")
    filled = list(openpyxl.load_workbook(tmp_path / "filled.xlsx").active.iter_rows())
    assert [cell.value for cell in filled[1]] == [datetime.datetime.fromisoformat("2024-03-01"), "=1+1", "007", 0.5]
    assert len(filled) == 61 and filled[1][1].data_type == "s" and isinstance(filled[5][3].value, float)
    model.sample(50, seed=1, output=tmp_path / "new.csv")
    assert set(pd.read_csv(tmp_path / "new.csv")["kind"]) == {" =1+1", "plain"}


@pytest.mark.parametrize("name", ["a.parquet", "a.xlsx"])
def test_a_damaged_file_is_an_error_that_names_it(orders, name, tmp_path, capfd):
    path = tmp_path / name
    orders.to_parquet(path, write_page_checksum=True) if name == "a.parquet" else orders.to_excel(path, index=False)
    content, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    for length in [8, len(content) // 2, len(content) - 1]:
        path.write_bytes(content[:length])
        with pytest.raises(dgm.Error, match=f"{name}: .*cut short"):
            dgm.inspect(path)
    for place in rng.integers(5, len(content), 60):
        path.write_bytes(content[:place] + bytes([content[place] ^ 0x55]) + content[place + 1 :])
        try:
            assert dgm.inspect(path)["rows"] == len(orders)
        except dgm.Error as error:
            refused += name in str(error)
    assert refused > 30 and "panicked" not in capfd.readouterr().err


def test_a_file_that_unpacks_past_the_limit_is_refused(tmp_path):
    long = pa.DictionaryArray.from_arrays(np.zeros(40_000, "int8"), ["x" * 20_000])
    pq.write_table(pa.table({"text": long}), tmp_path / "long.parquet", store_schema=False)
    with pytest.raises(dgm.Error, match="unpacks to over"):
        dgm.inspect(tmp_path / "long.parquet")
