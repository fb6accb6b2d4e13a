import os
import shlex
import subprocess
from pathlib import Path

import dgm
import numpy as np
import pandas as pd
import pytest

ROOT = Path(__file__).resolve().parents[3]


@pytest.fixture(scope="session")
def command():
    """Runs the `dgm` command: the one that DGM_COMMAND names, or else one that cargo builds."""
    own = os.environ.get("DGM_COMMAND")
    start = [own] if own else ["cargo", "run", "--quiet", "--manifest-path", ROOT / "crates/dgm-cli/Cargo.toml", "--"]

    def run(line, folder):
        done = subprocess.run([*start, *shlex.split(line)], cwd=folder, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def make_orders(rows):
    """A table that CSV can hold. `total` is `count` times 2.5, and `region` decides `weight`."""
    rng = np.random.default_rng(0)
    region, count = rng.choice(["north", "south", "east"], rows), rng.integers(1, 9, rows)
    frame = pd.DataFrame(
        {
            "email": [f"p{row}@post.test" for row in range(rows)],
            "region": region,
            "count": count,
            "total": 2.5 * count,
            "weight": (10 * (region == "north") + rng.normal(20, 1, rows)).round(2),
            "stars": np.where(rng.random(rows) < 0.1, np.nan, rng.integers(1, 40, rows)),
            "paid": rng.random(rows) < 0.7,
            "placed": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300 * 86400, rows), "s"),
            "due": pd.Timestamp("2025-01-01") + pd.to_timedelta(rng.integers(0, 300, rows), "D"),
        }
    )
    frame.loc[::17, "weight"] = np.nan
    return frame


@pytest.fixture(scope="session")
def orders():
    return make_orders(400)


@pytest.fixture(scope="session")
def many_orders():
    """Enough to learn a sharp law from, among columns of noise."""
    return make_orders(1500)


@pytest.fixture(scope="session")
def model(orders):
    with pytest.warns(dgm.Note, match="email"):
        return dgm.fit(orders, epochs=40, seed=1)
