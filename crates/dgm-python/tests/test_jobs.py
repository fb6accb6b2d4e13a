"""Each job of the command, from Python."""

import json
import re
from pathlib import Path

import dgm
import numpy as np
import pandas as pd
import pytest


def test_a_table_is_sampled_scored_and_predicted(orders, many_orders):
    model = dgm.fit(many_orders, epochs=80, seed=1)
    new = model.sample(300, given={"region": "north", "paid": True}, seed=1)
    assert (new["region"] == "north").all() and new["paid"].all() and (new["total"] == 2.5 * new["count"]).all()
    assert abs(new["weight"].mean() - 30) < 1.5
    assert model.sample(50, given=["count>6"], seed=1)["count"].min() == 7
    assert model.sample(9, given={"stars": None, "due": pd.Timestamp("2025-03-01")}, seed=1)["stars"].isna().all()

    rows = orders.iloc[[1, 2, 3]].assign(total=lambda own: own["total"] + [0, 40, 0]).set_axis(["a", "b", "c"])
    scores = model.score(rows, explain=True)
    assert scores["p_value"].idxmin() == "b" and scores.loc["b", "blame"] in ("total", "count")
    assert model.evaluate(orders)["nll"] == pytest.approx(-model.score(orders)["log_prob"].mean(), abs=1e-5)
    guessed = model.predict(orders.drop(columns="region")[::-1], "region")
    assert ((guessed["label"] == "north") == (orders["region"][::-1] == "north")).mean() > 0.9


def test_a_report_shows_itself(orders, model, tmp_path):
    report = model.report(orders[:200], train=orders[200:])
    assert {"rules", "copying"} <= {check["name"] for check in report.checks} and "it to use" in repr(report)
    assert report._repr_html_().startswith("<iframe") and "post.test" not in report.html
    report.save(tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text(encoding="utf-8") == report.html


def test_descriptions_are_those_of_the_command(orders, model, command, tmp_path):
    orders.to_parquet(tmp_path / "a.parquet")
    model.save(tmp_path / "m.safetensors")
    for found, line in [
        (dgm.inspect(orders), "inspect a.parquet"),
        (model.info(), "info m.safetensors"),
        (model.evaluate(orders), "eval m.safetensors a.parquet"),
        (dgm.models("vae"), "models vae"),
        (dgm.models(), "models"),
    ]:
        assert found == json.loads(command(f"{line} --json", tmp_path))
    ranked = dgm.compare(orders[["count", "weight"]].dropna(), "maf", time=1, seed=1)
    assert {"maf", "independent"} <= {standing["model"] for standing in ranked}


def test_codes_labels_and_images():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(200, 2)), index=range(100, 300))
    flow = dgm.fit(rows, "realnvp", epochs=2, seed=1, layers=2, hidden=[8])
    assert flow.info()["settings"]["hidden"] == [8] and flow.encode(rows).index.equals(rows.index)
    pd.testing.assert_frame_equal(flow.reconstruct(rows), rows, atol=1e-4)
    np.testing.assert_allclose(flow.decode(flow.encode(rows)), rows, atol=1e-4)
    np.testing.assert_allclose(flow.interpolate(rows[:2], 5).iloc[[0, 4]], rows[:2], atol=1e-4)
    assert dgm.fit(rows, "gsn", epochs=1, seed=1).chains(rows[:3], [0, 2], seed=1).shape == (6, 3)

    labels = np.where(rows[0] > 0, "right", "left")
    classes = dgm.fit(rows, "maf", epochs=60, seed=1, labels=labels).classify(rows)
    assert (classes["label"] == labels).mean() > 0.9

    images = rng.integers(0, 256, (300, 8, 8), dtype="uint8")
    inverter = dgm.fit(images, to=255 - images, epochs=30, seed=1, channels=[4])
    assert abs(inverter.translate(np.full((1, 20, 12), 60, "uint8")).mean() - 195) < 25


def test_text_sequences_and_linked_tables():
    with pytest.warns(dgm.Note, match="quote"):
        names = dgm.fit(["abc", "xyz"] * 100, epochs=60, seed=1, layers=1)
    assert names.sample(20, prompt="x", seed=1).count("xyz") > 15 and len(names.score(["abc", "zzz"])) == 2

    times = pd.date_range("2024-01-01", periods=60, freq="h", tz="Asia/Tokyo")
    readings = pd.DataFrame(
        {"site": np.repeat(np.arange(6), 60), "time": np.tile(times, 6), "level": np.arange(360) % 7}
    )
    ahead = dgm.fit(readings, sequence="site", epochs=2, seed=1).forecast(readings, 2, seed=1)
    assert ahead.dtypes.equals(readings.dtypes) and len(ahead) == 12
    assert ahead["time"].iloc[0] == times[-1] + pd.Timedelta(hours=1)

    shops = pd.DataFrame({"shop": np.arange(40), "area": np.arange(40) % 9 + 0.5})
    sales = pd.DataFrame({"shop": np.arange(160) % 40, "amount": np.arange(160, dtype="int32") % 11})
    parents, children = dgm.fit(shops, children=[sales], key="shop", epochs=2, seed=1).sample(10, seed=1)
    assert len(parents) == 10 and set(children["shop"]) <= set(parents["shop"]) and children.dtypes.equals(sales.dtypes)


def test_a_run_resumes_to_the_same_model(orders, tmp_path):
    rows, path = orders[["count", "region"]], tmp_path / "m.safetensors"
    options = {"model": "made", "seed": 1, "schedule": "constant"}
    whole, half = dgm.fit(rows, epochs=4, **options), dgm.fit(rows, epochs=2, output=path, **options)
    for resume in [half, path]:
        assert dgm.fit(rows, epochs=4, resume=resume).score(rows).equals(whole.score(rows))


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda rows: dgm.fit(rows, "vea"), dgm.Error, "did you mean `vae`"),
        (lambda rows: dgm.fit(rows, hiden=3), dgm.Error, "no setting `hiden`"),
        (lambda rows: dgm.fit(rows, epochs=-1), dgm.Error, "`epochs` is -1"),
        (lambda rows: dgm.fit(rows, time="1m"), TypeError, "`time` must be a number"),
        (lambda rows: dgm.fit(rows, columns={"count": "number"}), dgm.Error, "`columns` cannot be"),
        (lambda rows: dgm.fit(rows, "pix2pix"), dgm.Error, r"\(use to=IMAGES\)"),
        (lambda rows: dgm.fit(rows[:0]), dgm.Error, "data: it has no rows"),
        (lambda rows: dgm.fit(rows.assign(total=np.inf)), dgm.Error, "row 1, column `total` is `inf`"),
        (lambda rows: dgm.fit(7), TypeError, "`data` must be a data frame"),
        (lambda rows: dgm.load("no such file"), FileNotFoundError, "no such file"),
        (lambda rows: dgm.load(__file__), dgm.Error, "test_jobs.py"),
    ],
)
def test_an_error_names_its_cause_and_no_flag(orders, call, kind, message):
    with pytest.raises(kind, match=message) as raised:
        call(orders)
    assert "--" not in str(raised.value)


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "crates/dgm-python/README.md"])
def test_the_code_in_the_docs_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = (Path(__file__).resolve().parents[3] / page).read_text(encoding="utf-8")
    blocks = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {})  # noqa: S102
