"""Deep generative models for data frames, arrays and files.

`fit` trains a `Model`, which samples new rows, fills gaps, scores anomalies and predicts columns.
`dgm.sklearn` has estimators for scikit-learn's pipelines.
"""

from dgm._model import Model, load
from dgm._native import VERSION, Error
from dgm._progress import Note, configure
from dgm._report import Report
from dgm._training import compare, demo, fit, inspect, models

__version__ = VERSION
__all__ = ["Error", "Model", "Note", "Report", "compare", "configure", "demo", "fit", "inspect", "load", "models"]
