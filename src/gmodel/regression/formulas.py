"""Formulas such as "~ age + C(school)", read without ever being run as code.

Patsy parses a formula into terms and codes them as columns. What it would pass to `eval`, the
expression in each factor, is instead looked up in the short list of operations below. What a
factor learns from the fitted rows, such as its levels or knots, is kept as JSON.
"""

import ast
import keyword
import operator
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gmodel.arrays import Array, chunks
from gmodel.data.columns import as_numbers
from gmodel.errors import InputError, quoted
from gmodel.regression.covariates import CovariateTable, is_categorical, label

MAX_COLUMNS = 1_000
MAX_LENGTH = 100_000
FEWEST_MISSING = 10  # rows that lack a covariate, for them to get a coefficient of their own
MAX_SPLINE_DF = 30
MOST_NUMERIC_LABELS = 20

FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    function.__name__: function
    for function in (np.log, np.log2, np.log10, np.log1p, np.exp, np.sqrt)
} | {"abs": np.abs, "I": np.asarray}
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
}
ALLOWED = (
    "Use column names, Q('odd name'), C(), I() with arithmetic, log, exp, sqrt, abs, center, "
    "standardize, bs or cr; or add the column to the table yourself."
)


@dataclass(frozen=True)
class Formula:
    """A formula, what it learnt, its columns' names, and which covariates it reads as labels."""

    text: str
    learnt: Mapping[str, Any]
    names: list[str]
    reads: Mapping[str, bool]

    @classmethod
    def learn(cls, text: str, table: CovariateTable) -> tuple["Formula", Array]:
        """The formula, and its columns (p, rows) without the intercept."""
        reader = _Reader(table, {}, {})
        names, columns = reader.design(text)
        return cls(text, reader.learnt, names, reader.reads), columns

    def columns(self, table: CovariateTable) -> Array:
        return _Reader(table, dict(self.learnt), {}, learning=False).design(self.text)[1]


def formula_for(names: list[str]) -> str:
    """The formula that has each column of a table once."""
    plain = (n if n.isidentifier() and not keyword.iskeyword(n) else f"Q({n!r})" for n in names)
    return "~ " + " + ".join(plain)


def columns_named(text: str) -> list[str]:
    """The covariates that a formula reads."""
    return list(dict.fromkeys(name for term in covariates_by_term(text) for name in term))


def covariates_by_term(text: str) -> list[tuple[str, ...]]:
    return [
        tuple(name for factor in term.factors for name in _covariates_in(_parsed(factor.code)))
        for term in _terms(text)
    ]


def _covariates_in(node: ast.expr) -> list[str]:
    if (name := _column_name(node)) is not None:
        return [name]
    inside = node.args[:1] if isinstance(node, ast.Call) else ast.iter_child_nodes(node)
    return [name for part in inside if isinstance(part, ast.expr) for name in _covariates_in(part)]


@dataclass
class _Reader:
    table: CovariateTable
    learnt: dict[str, Any]
    reads: dict[str, bool]
    learning: bool = True

    def design(self, text: str) -> tuple[list[str], Array]:
        import patsy

        terms = [[factor.code for factor in term.factors] for term in _terms(text)]
        codes = dict.fromkeys(code for term in terms for code in term)
        names = {code: _covariates_in(_parsed(code)) for code in codes}
        absent = {name: self.table.absent(name) for code in codes for name in names[code]}
        for name, rows in absent.items():
            if self.learning and rows[self.table.used].all():
                raise InputError(f"The covariate {name!r} is missing in every row. Leave it out.")
        lacks = {code: np.any([absent[name] for name in names[code]], axis=0) for code in codes}
        factors = {code: self._among(~lacks[code])._factor(code) for code in codes}
        if not factors:
            return [], np.empty((0, len(self.table.used)))
        lookup = {code: patsy.LookupFactor(code) for code in factors}
        description = [patsy.INTERCEPT, *(patsy.Term(map(lookup.get, term)) for term in terms)]
        keep_all = patsy.NAAction(NA_types=[])
        first = {code: values[:1] for code, values in factors.items()}
        (info,) = patsy.design_matrix_builders([description], lambda: iter([first]), 0, keep_all)
        if len(info.column_names) - 1 > MAX_COLUMNS:
            raise _too_wide(text)
        (matrix,) = patsy.build_design_matrices([info], factors, NA_action=keep_all)
        columns = np.array(np.asarray(matrix).T, order="C")
        for term, rows in info.term_slices.items():
            for factor in term.factors:
                columns[rows, self.table.used & lacks[factor.name()]] = np.nan
        flagged = self._flagged(absent)
        return (
            [*info.column_names[1:], *(f"missing({name})" for name in flagged)],
            np.vstack([columns[1:], *(absent[name] for name in flagged)])
            if flagged
            else columns[1:],
        )

    def _among(self, rows: Array) -> "_Reader":
        table = replace(self.table, used=self.table.used & rows)
        return replace(self, table=table)

    def _flagged(self, absent: dict[str, Array]) -> list[str]:
        """The covariates whose absence is a term, since those who lack one may differ."""
        if self.learning:
            distinct: dict[bytes, str] = {}
            for name, rows in absent.items():
                if np.count_nonzero(rows & self.table.used) >= FEWEST_MISSING:
                    distinct.setdefault(rows[self.table.used].tobytes(), name)
            self.learnt |= {"missing values": list(distinct.values())} if distinct else {}
        return list(self.learnt.get("missing values", []))

    def _factor(self, code: str) -> Any:
        node = _parsed(code)
        if _called(node) == "C":
            assert isinstance(node, ast.Call)
            return self._labels(code, *self._arguments(node, "reference"))
        if _called(node) in ("bs", "cr"):
            assert isinstance(node, ast.Call)
            return self._spline(code, _called(node), *self._arguments(node, "df"))
        if (name := _column_name(node)) is not None:
            text = is_categorical(self.table.column(name)) if self.learning else code in self.learnt
            if text:
                return _not_numbers(self._labels(code, node, None), name)
        return self._finite(node)

    def _arguments(self, call: ast.Call, option: str) -> tuple[ast.expr, Any]:
        """The expression, and one literal option, perhaps inside Treatment()."""
        rest = [*call.args[1:], *(k.value for k in call.keywords)]
        if not call.args or len(rest) > 1 or any(k.arg != option for k in call.keywords):
            raise _unknown(call)
        if rest and _called(rest[0]) == "Treatment":
            assert isinstance(rest[0], ast.Call)
            rest = [*rest[0].args, *(k.value for k in rest[0].keywords)]
        try:
            return call.args[0], ast.literal_eval(rest[0]) if rest else None
        except ValueError:
            raise _unknown(call) from None

    def _labels(self, code: str, node: ast.expr, reference: Any) -> Any:
        import pandas as pd

        name = _column_name(node)
        values = self._finite(node) if name is None else self.table.column(name)
        if name is not None:
            self.reads[name] = True
        title = f"The covariate {name or code!r}"
        codes, levels = self.table.codes(
            values, title, None if self.learning else self.learnt[code]
        )
        if len(levels) > MAX_COLUMNS:
            raise _too_wide(code)
        if len(levels) < 2:
            raise InputError(f"{title} is {levels[0]!r} in every row. Leave it out.")
        if self.learning and reference is not None:
            if label(reference) not in levels:
                raise InputError(
                    f"{title} has no level {reference!r}. Use one of {quoted(levels)}."
                )
            ordered = sorted(levels, key=lambda level: level != label(reference))
            codes, levels = self.table.codes(values, title, ordered)
        self.learnt[code] = levels
        return pd.Categorical.from_codes(codes, levels)

    def _spline(self, code: str, kind: str, node: ast.expr, df: Any) -> Array:
        """A cubic spline with knots at quantiles, constant beyond the fitted range."""
        import patsy

        values, df = self._finite(node), 4 if df is None else df
        if not isinstance(df, int) or not 3 <= df <= MAX_SPLINE_DF:
            raise InputError(f"{code} needs a whole df from 3 to {MAX_SPLINE_DF}.")
        if self.learning:
            knots = self.table.quantiles(values, df - 1 if kind == "bs" else df + 1)
            mean, sd = self.table.moments(values)
            # Rounded, so that a saved fit holds no person's value.
            step = sd / 16 or 1.0
            steps = (knots - mean) / step
            places = [np.floor(steps[0]), *np.rint(steps[1:-1]), np.ceil(steps[-1])]
            if len(set(places)) < len(places):
                raise InputError(f"{code} has too few distinct values for its knots. Lower df.")
            self.learnt[code] = (mean + step * np.array(places)).tolist()
        low, *inner, high = self.learnt[code]
        spline = patsy.bs if kind == "bs" else patsy.cr
        basis = spline(np.clip(values, low, high), knots=inner, lower_bound=low, upper_bound=high)
        return np.asarray(basis)[:, -df:]

    def _finite(self, node: ast.expr) -> Array:
        with np.errstate(all="ignore"):
            values = self._number(node)
        return self.table.numbers(values, f"The term {ast.unparse(node)!r}")

    def _number(self, node: ast.expr) -> Any:
        if (name := _column_name(node)) is not None:
            self.reads.setdefault(name, False)
            return self.table.numbers(self.table.column(name), f"The covariate {name!r}")
        match node:
            case ast.Constant(value=int() | float() as value):
                return np.float64(value)
            case ast.UnaryOp(op, operand) if type(op) in OPERATORS:
                return OPERATORS[type(op)](self._number(operand))
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if (
                type(op) in OPERATORS
            ):
                return 1.0 * OPERATORS[type(op)](self._number(left), self._number(right))
            case ast.Call(args=[inside], keywords=[]) if _called(node) in FUNCTIONS:
                return FUNCTIONS[_called(node)](self._number(inside))
            case ast.Call(args=[inside], keywords=[]) if _called(node) in _CENTRING:
                values, key = self._finite(inside), ast.unparse(node)
                if self.learning:
                    mean, sd = self.table.moments(values)
                    spread = 1.0 if _called(node) == "center" else sd or 1.0
                    self.learnt[f"moments of {key}"] = [mean, spread]
                mean, spread = as_numbers(self.learnt[f"moments of {key}"], key)
                return (values - mean) / spread
        raise _unknown(node)


_CENTRING = "center", "standardize", "scale"


def _terms(text: str) -> list[Any]:
    """Patsy's terms, without the intercept."""
    import patsy

    if len(text) > MAX_LENGTH:
        raise InputError(f"A formula may have {MAX_LENGTH:,} characters. Pass a table instead.")
    try:
        description = patsy.ModelDesc.from_formula(_bracketed(text))
    except (patsy.PatsyError, SyntaxError, RecursionError) as error:
        raise InputError(f"Cannot read the formula {text[:500]!r}: {error}") from None
    if description.lhs_termlist:
        raise InputError(f"The formula {text!r} has a left side. Start it at the ~.")
    if patsy.INTERCEPT not in description.rhs_termlist:
        raise InputError(
            f"The formula {text!r} removes the intercept, but G has a mean and a spread of its "
            "own. Leave out the 0 or -1."
        )
    if len(description.rhs_termlist) - 1 > MAX_COLUMNS:
        raise _too_wide(text)
    return [term for term in description.rhs_termlist if term.factors]


def _bracketed(text: str) -> str:
    """A long sum of names, in brackets of 50. Patsy's recursion would not reach its end."""
    names = re.findall(r"""[^\W\d]\w*(?![\w(])|Q\('[^']*'\)|Q\("[^"]*"\)""", text)
    if len(names) <= 50 or "+".join(names).replace(" ", "") != text.replace(" ", "").lstrip("~"):
        return text
    return "~ " + " + ".join(f"({' + '.join(names[part])})" for part in chunks(len(names), 50))


def _not_numbers(labels: Any, name: str) -> Any:
    import pandas as pd

    numbers = pd.to_numeric(labels.categories, errors="coerce")
    if len(numbers.dropna()) > MOST_NUMERIC_LABELS:
        raise InputError(
            f"The covariate {name!r} holds numbers as text. Convert them to numbers or, if they "
            "are labels, put the name in C()."
        )
    return labels


def _parsed(code: str) -> ast.expr:
    try:
        return ast.parse(code, mode="eval").body
    except (SyntaxError, RecursionError):
        raise InputError(f"Cannot read {code!r} in the formula. {ALLOWED}") from None


def _called(node: ast.expr) -> str:
    """The name of the function that is called, with or without "np.", or nothing."""
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("np" | "numpy"), name)):
            return name
    return ""


def _column_name(node: ast.expr) -> str | None:
    match node:
        case ast.Name(name) | ast.Call(ast.Name("Q"), [ast.Constant(str() as name)]):
            return name
        case ast.Attribute(value, last) if first := _column_name(value):
            return f"{first}.{last}"  # as R's columns are often named
    return None


def _unknown(node: ast.expr) -> InputError:
    return InputError(f"A formula cannot hold {ast.unparse(node)!r}. {ALLOWED}")


def _too_wide(text: str) -> InputError:
    return InputError(
        f"{text!r} makes more than {MAX_COLUMNS} columns. If it holds numbers saved as text, "
        "convert them; pass a label with many levels as groups=."
    )
