"""A few small published tables to try gmodel on."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


def eight_schools() -> "pd.DataFrame":
    """The effect of coaching on SAT scores in eight schools: `estimate` and `se`.

    Rubin (1981), Journal of Educational Statistics 6, 377-401, as rounded in Gelman et al.,
    Bayesian Data Analysis.
    """
    return _table(
        school=list("ABCDEFGH"),
        estimate=[28.0, 8, -3, 7, -1, 1, 18, 12],
        se=[15.0, 10, 16, 11, 9, 11, 10, 18],
    )


def baseball() -> "pd.DataFrame":
    """Eighteen players' `hits` in their first 45 `at_bats` of 1970, and their `later_average`.

    Efron and Morris (1975), Journal of the American Statistical Association 70, 311-319.
    """
    return _table(
        player=[
            "Clemente",
            "Robinson",
            "Howard",
            "Johnstone",
            "Berry",
            "Spencer",
            "Kessinger",
            "Alvarado",
            "Santo",
            "Swoboda",
            "Petrocelli",
            "Rodriguez",
            "Scott",
            "Unser",
            "Williams",
            "Campaneris",
            "Munson",
            "Alvis",
        ],
        hits=[18, 17, 16, 15, 14, 14, 13, 12, 11, 11, 10, 10, 10, 10, 10, 9, 8, 7],
        at_bats=[45] * 18,
        later_average=[
            0.346,
            0.298,
            0.276,
            0.222,
            0.273,
            0.27,
            0.264,
            0.21,
            0.269,
            0.23,
            0.264,
            0.226,
            0.303,
            0.264,
            0.256,
            0.285,
            0.316,
            0.2,
        ],
    )


def number_right_scores() -> "pd.DataFrame":
    """How many `examinees` got each `score` on a test of 20 `items`.

    Lord and Cressie (1975), Sankhya B 37.
    """
    return _table(
        score=list(range(21)),
        items=[20] * 21,
        examinees=[
            2,
            12,
            27,
            98,
            226,
            471,
            696,
            1052,
            1235,
            1409,
            1550,
            1443,
            1203,
            1001,
            776,
            622,
            424,
            319,
            220,
            141,
            63,
        ],
    )


def insurance_claims() -> "pd.DataFrame":
    """How many Belgian motor `policies` made each number of `claims` in a year.

    Thyrion (1960), ASTIN Bulletin 1.
    """
    return _table(claims=list(range(8)), policies=[7840, 1317, 239, 42, 14, 4, 4, 1])


def depression_alphas() -> "pd.DataFrame":
    """Cronbach's `alpha` of the CES-D scale (`n_items` = 20) in nine studies of `n` caregivers.

    Bonett (2010), Psychological Methods 15, 368-385.
    """
    return _table(
        study=[
            "Atienza & Parris Stephens (2000)",
            "Hooker et al. (2002)",
            "Martire et al. (1997)",
            "Bass et al. (1996)",
            "Miller et al. (1995)",
            "Hooker et al. (1992)",
            "Hooker et al. (2000)",
            "Brody et al. (1990)",
            "Brody et al. (1995)",
        ],
        alpha=[0.93, 0.91, 0.94, 0.89, 0.9, 0.89, 0.86, 0.91, 0.9],
        n=[103, 64, 118, 401, 215, 51, 175, 311, 492],
        n_items=[20] * 9,
    )


def _table(**columns: list) -> "pd.DataFrame":
    import pandas as pd

    return pd.DataFrame(columns).set_index(next(iter(columns)), drop=False).rename_axis(None)
