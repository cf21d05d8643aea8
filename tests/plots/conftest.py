import numpy as np
import pytest
from matplotlib.figure import Figure

import gmodel as gm


@pytest.fixture
def ax():
    return Figure(layout="constrained").add_subplot()


@pytest.fixture(scope="module")
def scores():
    """Simulated: θ ~ N(0, 1), seen with an SE of 0.5."""
    return np.random.default_rng(0).normal(0, 1.25**0.5, 600)


@pytest.fixture(scope="module")
def fit(scores):
    return gm.fit(scores, 0.5, prior=gm.Gaussian())
