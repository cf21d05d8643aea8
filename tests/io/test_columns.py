import pytest

from gmodel.errors import InputError
from gmodel.tables import roles as columns
from gmodel.tables.roles import EstimateColumns, find_estimates, match_column


@pytest.mark.parametrize(
    ("header", "given", "expected"),
    [
        ("school,Estimate,Std. Error", {}, ("Estimate", "Std. Error")),
        ("estimate,se,se_bootstrap", {}, ("estimate", "se")),
        ("estimate,se,posterior_mean,posterior_sd", {}, ("estimate", "se")),
        (",F1,SE_F1", {}, ("F1", "SE_F1")),
        ("pid,PersonScores,theta,error,WLE.rel", {}, ("theta", "error")),
        ("pid,score,max,EAP,SD.EAP", {}, ("EAP", "SD.EAP")),
        ("yi,vi,sei", {}, ("yi", "sei")),
        ("yi,vi", {}, ("yi", "vi", True)),
        ("x,w", {"estimate": "X", "variance": "W"}, ("x", "w", True)),
        ("gain,se", {"estimate": "gain"}, ("gain", "se")),
        ("a_estimate,a_se,b_estimate,b_se", {"estimate": "b_estimate"}, ("b_estimate", "b_se")),
        ("ml,ml_se,eap,eap_sd", {"se": "eap_sd"}, ("eap", "eap_sd")),
        ("estimate,se,se_bootstrap", {"se": "se_bootstrap"}, ("estimate", "se_bootstrap")),
    ],
)
def test_usual_names_are_found(header, given, expected):
    assert find_estimates(header.split(","), **given) == EstimateColumns(*expected)


@pytest.mark.parametrize(
    ("header", "given", "message"),
    [
        ("F1,F2,SE_F1,SE_F2", {}, "'F1', 'F2'.*--estimate"),
        ("estimate,theta,se", {}, "'estimate', 'theta'"),
        ("estimate,se,gain,gain_se", {}, "'estimate', 'gain'"),
        ("estimate,se,stderr", {}, "'se', 'stderr'.*--se"),
        ("mean,sd", {}, "--se"),
        ("estimate,se,gain", {"estimate": "gain"}, "--se"),
        ("a,b2", {}, "--estimate; the columns are 'a', 'b2'"),
        ("estimate,se", {"se": "sigma"}, "no column 'sigma'"),
        ("estimate,se", {"estimate": "se", "se": "se"}, "both"),
        ("yi,sei,vi", {"se": "sei", "variance": "vi"}, "not both"),
    ],
)
def test_doubt_is_a_message(header, given, message):
    with pytest.raises(InputError, match=message):
        find_estimates(header.split(","), **given)


def test_an_exact_name_wins():
    assert match_column("n", ["N", "n"]) == "n"
    with pytest.raises(InputError, match="exactly"):
        match_column("Se", ["SE", "se"])


def test_other_roles():
    header = ["study", "N", "n items", "Cronbach's alpha"]
    roles = columns.SAMPLE_SIZE, columns.N_ITEMS, columns.ALPHA
    assert [role.require(header) for role in roles] == header[1:]
    assert columns.TRIALS.require(["hits", "at_bats", "n"]) == "at_bats"
    assert columns.EXPOSURE.find(header) is None
    with pytest.raises(InputError, match="--counts"):
        columns.COUNTS.require(header)


def test_a_variance_column_is_known_as_such():
    assert find_estimates(["yi", "vi"]) == EstimateColumns("yi", "vi", is_variance=True)
