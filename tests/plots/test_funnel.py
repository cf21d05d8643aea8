import numpy as np
import pytest

import gmodel as gm


@pytest.mark.parametrize("ratio", [False, True])
def test_the_band_holds_its_share_of_the_rows(ax, ratio):
    rng = np.random.default_rng(0)
    se = rng.uniform(0.1, 0.6, 2000)
    limits = rng.normal(0.2, np.hypot(0.3, se)) + np.outer([0, -1.96, 1.96], se)
    data = gm.Estimates.from_interval(*(np.exp(limits) if ratio else limits), ratio=ratio)
    gm.plots.funnel(gm.fit(data), level=0.8, ax=ax)
    band, points = ax.collections
    np.testing.assert_allclose(points.get_offsets(), np.c_[data.observed(), se], rtol=1e-4)
    inside = band.get_paths()[0].contains_points(points.get_offsets())
    assert inside.mean() == pytest.approx(0.8, abs=0.025)
    assert ax.yaxis_inverted()
    assert ax.get_xscale() == ("log" if ratio else "linear")
