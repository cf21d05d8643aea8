import numpy as np
import pytest

import gmodel as gm

rng = np.random.default_rng(0)
X, GROUPS = rng.normal(0, 1.2, 120), np.arange(120) % 3


def test_estimates_can_be_passed_by_name():
    assert str(gm.fit(estimate=X, se=0.5)) == str(gm.fit(X, 0.5))


@pytest.mark.parametrize("given", [{}, {"data": X, "estimate": X}])
def test_the_data_are_given_exactly_once(given):
    with pytest.raises(gm.InputError, match="Give the data once"):
        gm.fit(se=0.5, **given)


@pytest.mark.parametrize("penalty", ["auto", True, 0, np.nan, [1, 2]])
def test_a_penalty_is_a_positive_number(penalty):
    with pytest.raises(gm.InputError, match="Give a number above 0"):
        gm.Spline(penalty=penalty)


@pytest.mark.parametrize("model", [{}, {"groups": GROUPS}, {"precision_dependence": True}])
def test_the_summary_says_where_its_intervals_come_from(model):
    se = np.linspace(0.3, 0.7, len(X))
    fit = gm.fit(X, se, prior=gm.Gaussian(), clusters=np.arange(len(X)) // 2, **model)
    assert "\n\nIntervals reflect the design" in str(fit)
    resampled = str(fit.bootstrap(replicates=3, rng=0))
    assert "\n\nIntervals come from 3 bootstrap refits" in resampled
    assert "Intervals reflect" not in resampled


def test_files_can_be_named_from_the_home_folder(tmp_path, monkeypatch):
    for variable in "HOME", "USERPROFILE":
        monkeypatch.setenv(variable, str(tmp_path))
    fit = gm.fit(X, 0.5)
    fit.save("~/fit.json")
    fit.prior.to_csv("~/nodes.csv")
    assert gm.load("~/fit.json").prior.mean() == fit.prior.mean()
    assert {path.name for path in tmp_path.iterdir()} == {"fit.json", "nodes.csv"}


def test_a_full_disk_is_a_plain_error_and_leaves_nothing(tmp_path, monkeypatch):
    from gmodel.report.page import Report

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    for saved in gm.fit(X, 0.5), Report("<p>"):
        with pytest.raises(gm.InputError, match=r"Cannot write .*No space left"):
            saved.save(tmp_path / "result.html")
    assert not list(tmp_path.iterdir())
