import numpy as np
import pytest
from dgm.sklearn import DensityEstimator, Imputer, OutlierDetector
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator


@pytest.mark.parametrize("kind", [Imputer, OutlierDetector, DensityEstimator])
def test_the_checks_of_scikit_learn_pass(kind):
    check_estimator(kind(epochs=2))


def line(rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    return np.column_stack([x, 2 * x + rng.normal(0, 0.2, rows)])


def test_an_imputer_uses_the_other_columns():
    whole = line(600, 0)
    gapped = whole.copy()
    gapped[::4, 1] = np.nan
    pipeline = make_pipeline(Imputer(random_state=0), LinearRegression()).fit(gapped, whole.sum(1))
    assert (
        np.abs(pipeline[0].transform(gapped) - whole)[::4, 1].mean() < 0.25
        and pipeline.score(gapped, whole.sum(1)) > 0.99
    )


def test_outliers_and_densities_are_right():
    train, fresh = line(1500, 0), line(2000, 1)
    detector = OutlierDetector(random_state=0).fit(train)
    assert 0.02 < (detector.predict(fresh) < 0).mean() < 0.09 and detector.predict([[1.0, -2.0]]) == -1
    entropy = np.log(2 * np.pi * np.e * 0.2)
    assert DensityEstimator(random_state=0).fit(train).score(fresh) == pytest.approx(-entropy, abs=0.15)


def test_a_frame_may_hold_anything(orders):
    filled = Imputer(epochs=2, random_state=0).set_output(transform="pandas").fit_transform(orders)
    assert filled.dtypes.equals(orders.dtypes) and not filled.isna().any().any()
