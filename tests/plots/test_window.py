import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gmodel.plots.window import Values, Window


@pytest.mark.parametrize("size", [7, 50, 5000])
def test_a_far_outlier_is_left_out_and_counted(size):
    bulk = np.random.default_rng(1).normal(size=size)
    values = Values.of(np.r_[bulk, 1e6, np.nan])
    window = values.window()
    assert window == (bulk.min(), bulk.max())
    assert values.off_scale(window) == "Off the scale (observed): 1 above."


def test_sampling_weights_are_reported_as_a_share():
    values = Values.of(np.array([0.0, 1, 9]), np.array([4.5, 4.5, 1]))
    assert values.off_scale(Window(0, 1)) == "Off the scale (observed): 10% above."


def test_counts_get_one_bin_each():
    values = Values.of(np.arange(8.0), np.array([7840.0, 1317, 239, 42, 14, 4, 4, 1]))
    np.testing.assert_allclose(values.edges(values.window()), np.arange(9) - 0.5)


def test_rounded_scores_make_no_comb():
    values = Values.of(np.repeat(np.arange(1001) / 100, 3))
    heights = values.heights(values.edges(values.window()))
    np.testing.assert_allclose(heights[1:-1], 1 / 10.01)


def test_few_uneven_scores_get_one_bin_each_despite_rounding_error():
    places = np.log(np.arange(1, 16) / np.arange(15, 0, -1))
    values = Values.of(np.repeat(places, 50) + np.random.default_rng(0).normal(0, 1e-10, 750))
    edges = values.edges(values.window())
    np.testing.assert_allclose(values.heights(edges) * np.diff(edges), np.full(15, 1 / 15))


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.lists(st.integers(-(10**6), 10**6) | st.integers(0, 5), min_size=1), st.integers(-9, 9))
def test_few_bins_hold_everything_in_the_window(numbers, power):
    values = Values.of(np.array(numbers) * 10.0**power)
    window = values.window()
    edges = values.edges(window)
    assert 1 < len(edges) < 200
    assert (np.diff(edges) > 0).all()
    held = values.heights(edges) @ np.diff(edges) * len(numbers)
    assert held >= values.within(window).weights.sum() - 1e-6
