"""Living in a Python process: threads, signals, copies and forks."""

import multiprocessing
import os
import pickle
import signal
import threading
import time

import dgm
import joblib
import numpy as np
import pytest


def draw(model):
    return model.sample(50, seed=3)


def test_a_model_survives_pickle_fork_and_joblib(model):
    expected = draw(model)
    assert draw(pickle.loads(pickle.dumps(model))).equals(expected)
    assert all(own.equals(expected) for own in joblib.Parallel(2)(joblib.delayed(draw)(model) for _ in range(2)))
    if "fork" in multiprocessing.get_all_start_methods():
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply_async(draw, [model]).get(60).equals(expected)


def test_threads_do_not_change_a_result(model):
    expected = draw(model)
    dgm.configure(threads=3)
    assert all(
        own.equals(expected) for own in joblib.Parallel(4, "threading")(joblib.delayed(draw)(model) for _ in range(8))
    )


@pytest.mark.skipif(os.name != "posix", reason="it sends itself a signal")
def test_ctrl_c_stops_a_job_and_leaves_a_checkpoint(model, tmp_path):
    rows, path = np.random.default_rng(0).normal(size=(500, 4)), tmp_path / "m.safetensors"
    # A shell has the jobs that it puts in the background ignore the signal.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # The timer is a Python thread, so it fires only if the GIL is free.
    threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        dgm.fit(rows, "maf", time=30, epochs=10**9, output=path)
    for _ in range(200):
        time.sleep(0 if path.exists() else 0.05)
    with pytest.warns(dgm.Note, match="unfinished"):
        dgm.load(path)
    assert len(draw(model)) == 50


def test_progress_is_shown_and_then_cleared(capsys):
    dgm.configure(progress=True)
    try:
        dgm.fit(np.random.default_rng(0).normal(size=(5000, 4)), "maf", time=1.5)
    finally:
        dgm.configure(progress=False)
    shown = capsys.readouterr().err
    assert "fitting maf, epoch" in shown and "%" in shown and shown.endswith(" \r")
