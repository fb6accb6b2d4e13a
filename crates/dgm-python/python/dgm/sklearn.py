"""Estimators for scikit-learn's pipelines. They take arrays of numbers, or data frames with any columns, gaps included."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin, OneToOneFeatureMixin, OutlierMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

import dgm
from dgm._input import library_of

__all__ = ["DensityEstimator", "Imputer", "OutlierDetector"]


class _Estimator(BaseEstimator):
    model_: dgm.Model

    def __init__(
        self,
        model: str | None = "table",
        *,
        time: float | None = None,
        epochs: int | None = None,
        random_state: Any = None,
        options: dict[str, Any] | None = None,
    ) -> None:
        self.model = model
        self.time = time
        self.epochs = epochs
        self.random_state = random_state
        self.options = options

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.non_deterministic = self.time is not None
        return tags

    def _rows(self, X: Any, reset: bool = False) -> Any:
        if not reset:
            check_is_fitted(self)
        if library_of(X) in ("pandas", "polars") and all(isinstance(name, str) for name in X.columns):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        return validate_data(
            self,
            X,
            reset=reset,
            dtype=[np.float64, np.float32],
            ensure_all_finite="allow-nan",
            ensure_min_samples=2 if reset else 1,
        )

    def fit(self, X: Any, y: Any = None) -> Self:
        """Trains `model_` on `X`. `y` is not used."""
        self.model_ = dgm.fit(
            self._rows(X, reset=True),
            self.model,
            self.time,
            self.epochs,
            _seed(self.random_state),
            **(self.options or {}),
        )
        return self

    def _scores(self, X: Any) -> Any:
        """Each row's log-probability, and its p-value."""
        rows = self._rows(X)
        return np.asarray(self.model_.score(rows), float).T


def _seed(state: Any) -> int:
    return int(state) if isinstance(state, int) else int(check_random_state(state).randint(2**31 - 1))


class Imputer(OneToOneFeatureMixin, TransformerMixin, _Estimator):
    """Fills every gap with the model's best guess. A column that identifies people, or was always empty, keeps its gaps.

    `model`, `time` and `epochs` are those of `dgm.fit`, and `options` holds its other keywords. The fitted model is `model_`.
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def transform(self, X: Any) -> Any:
        """A copy of `X` with its gaps filled. A data frame stays one."""
        rows = self._rows(X)
        return self.model_.impute(rows, all=True)


class OutlierDetector(OutlierMixin, _Estimator):
    """Calls a row an outlier if its p-value is low.

    With `contamination="auto"` that is 0.05 or less. A number is the share of the training rows that are to be outliers.
    `model`, `time` and `epochs` are those of `dgm.fit`, and `options` holds its other keywords. The fitted model is `model_`.
    """

    def __init__(
        self,
        model: str | None = "table",
        *,
        contamination: float | str = "auto",
        time: float | None = None,
        epochs: int | None = None,
        random_state: Any = None,
        options: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(model, time=time, epochs=epochs, random_state=random_state, options=options)
        self.contamination = contamination

    def fit(self, X: Any, y: Any = None) -> Self:
        """Trains `model_` on `X`, and sets `offset_`. `y` is not used."""
        share = self.contamination
        if share != "auto" and (isinstance(share, str) or not 0 < share <= 0.5):
            raise ValueError(f'`contamination` must be "auto" or in (0, 0.5], not {share!r}')
        super().fit(X)
        self.offset_ = np.log(0.05) + 1e-6 if isinstance(share, str) else np.quantile(self.score_samples(X), share)
        return self

    def score_samples(self, X: Any) -> Any:
        """The logarithm of each row's p-value. Lower is more anomalous; the likelihood breaks ties."""
        log_prob, p_value = self._scores(X)
        return np.log(p_value) + 1e-8 * np.arcsinh(log_prob)

    def decision_function(self, X: Any) -> Any:
        """`score_samples` less `offset_`, so that an outlier's is negative."""
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> Any:
        """−1 for an outlier, and 1 for any other row."""
        return np.where(self.decision_function(X) < 0, -1, 1)


class DensityEstimator(DensityMixin, _Estimator):
    """Gives each row's log-likelihood, in nats and in the data's own units, and draws new rows.

    `model`, `time` and `epochs` are those of `dgm.fit`, and `options` holds its other keywords. The fitted model is `model_`.
    """

    def score_samples(self, X: Any) -> Any:
        """The log-likelihood of each row."""
        return self._scores(X)[0]

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-likelihood. `y` is not used."""
        return float(self.score_samples(X).mean())

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Any:
        """New rows, in the type that it was fitted on."""
        check_is_fitted(self)
        return self.model_.sample(n_samples, seed=_seed(random_state))
