"""From Spark SQL to a sieve. Whatever is not listed here lets every row through."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial, reduce
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sqlglot
from sqlglot import exp

from lensspark.catalog.cuts import Mask, Sieve, Test, bounds
from lensspark.catalog.cuts.bounds import Bounds

Term: TypeAlias = Callable[[pa.RecordBatch], Bounds]

_OPPOSITES: dict[type, type] = {exp.LT: exp.GTE, exp.GT: exp.LTE, exp.EQ: exp.NEQ}
_OPPOSITES |= {other: one for one, other in _OPPOSITES.items()}
_COMPARISONS: dict[type, Callable[[Bounds, Bounds], Mask]] = {
    exp.LT: bounds.may_be_less,
    exp.LTE: bounds.may_be_at_most,
    exp.GT: lambda a, b: bounds.may_be_less(b, a),
    exp.GTE: lambda a, b: bounds.may_be_at_most(b, a),
    exp.EQ: lambda a, b: bounds.may_be_at_most(a, b) & bounds.may_be_at_most(b, a),
    exp.NEQ: lambda a, b: bounds.may_be_less(a, b) | bounds.may_be_less(b, a),
}
_ARITHMETIC: dict[type, np.ufunc] = {exp.Add: np.add, exp.Sub: np.subtract, exp.Mul: np.multiply}
_EXACT_DIGITS = 15


class _NotUnderstood(Exception):
    pass


def make_sieve(conditions: Sequence[str], schema: pa.Schema) -> Sieve | None:
    """For conditions that Spark accepts on `schema`; None if no part of them is understood."""
    translator = _Translator(schema)
    passes = _joined(np.logical_and, list(map(translator.translate, conditions)))
    if not translator.columns:
        return None
    return Sieve(
        translator.columns,
        lambda rows: np.broadcast_to(passes(rows), len(rows)),
        translator.is_tight,
    )


class _Translator:
    """Turns syntax trees into functions of a batch, and notes the columns that they read."""

    def __init__(self, schema: pa.Schema) -> None:
        self._fields = {field.name.lower(): field for field in schema}
        self.columns: set[str] = set()
        self.is_tight = True

    def translate(self, condition: str) -> Test:
        try:
            # What a backslash or a double quote means depends on the session's settings.
            tree = None if re.search(r'[\\"]', condition) else sqlglot.parse_one(condition, "spark")
            return self._may_be(True, tree)
        except (sqlglot.errors.SqlglotError, RecursionError):
            return self._may_be(True, None)

    def _may_be(self, truth: bool, node: Any) -> Test:
        """Where a condition may have this value. Null is neither true nor false."""
        match node:
            case exp.Paren():
                return self._may_be(truth, node.this)
            case exp.Not():
                return self._may_be(not truth, node.this)
            case exp.And() | exp.Or():
                join = np.logical_and if isinstance(node, exp.And) == truth else np.logical_or
                return _joined(join, [self._may_be(truth, each) for each in node.flatten()])
            case exp.Between() if not node.args.get("symmetric"):
                value, low, high = (node.args[name] for name in ("this", "low", "high"))
                above = exp.GTE(this=value.copy(), expression=low)
                return self._may_be(truth, above.and_(exp.LTE(this=value, expression=high)))
            case exp.In() if node.expressions:
                each = (exp.EQ(this=node.this.copy(), expression=one) for one in node.expressions)
                join = np.logical_or if truth else np.logical_and
                return _joined(join, [self._may_be(truth, equal) for equal in each])
        known = set(self.columns)
        try:
            return self._predicate(truth, node)
        except _NotUnderstood:
            self.columns, self.is_tight = known, False
            return lambda _: np.array(True)

    def _predicate(self, truth: bool, node: Any) -> Test:
        match node:
            case exp.Boolean():
                is_so = np.array(node.this == truth)
                return lambda _: is_so
            case exp.Column():
                return self._equals(truth, self._column(node, pa.types.is_boolean), True)
            case exp.Is(expression=exp.Null()):
                name, wants_null = self._column(node.this), truth != bool(node.args.get("negate"))
                return lambda rows: np.asarray(rows[name].is_null()) == wants_null
            case exp.IsNan():
                name = self._column(node.this, pa.types.is_floating)
                return lambda rows: np.asarray(pc.is_nan(rows[name]).fill_null(False)) == truth
            case exp.EQ(expression=exp.Boolean()) | exp.NEQ(expression=exp.Boolean()):
                name = self._column(node.this, pa.types.is_boolean)
                return self._equals(truth == isinstance(node, exp.EQ), name, node.expression.this)
            case exp.EQ() | exp.NEQ() if node.expression.is_string:
                if "'" in (text := node.expression.name):  # Versions of Spark read '' differently.
                    raise _NotUnderstood
                name = self._column(node.this, pa.types.is_string)
                return self._equals(truth == isinstance(node, exp.EQ), name, text)
            case _ if type(node) in _COMPARISONS:
                compare = _COMPARISONS[type(node) if truth else _OPPOSITES[type(node)]]
                return self._apply(compare, node.this, node.expression)
        raise _NotUnderstood

    @staticmethod
    def _equals(truth: bool, name: str, value: bool | str) -> Test:
        compare = pc.equal if truth else pc.not_equal
        return lambda rows: np.asarray(compare(rows[name], value).fill_null(False))

    def _term(self, node: Any) -> Term:
        match node:
            case exp.Paren():
                return self._term(node.this)
            case exp.Literal(is_string=False):
                constant = _constant(node.name)
                return lambda _: constant
            case exp.Column():
                name = self._column(node, pa.types.is_integer, pa.types.is_floating)
                return lambda rows: bounds.of_column(rows[name])
            case exp.BitwiseAnd(expression=exp.Literal(is_int=True)) if (
                bits := int(node.expression.name)
            ) < 2**63:
                name = self._column(node.this, pa.types.is_integer)
                return lambda rows: bounds.of_column(pc.bit_wise_and(rows[name], bits))
            case exp.Div():
                return self._apply(bounds.divide, node.this, node.expression)
            case exp.Ln():
                return self._apply(partial(bounds.logarithm, math.e), node.this)
            case exp.Log() if node.expression:
                return self._apply(partial(bounds.logarithm, _base(node.this)), node.expression)
            case exp.Sqrt():
                return self._apply(partial(bounds.monotonic, np.sqrt), node.this)
            case exp.Pow():
                power = partial(np.power, _base(node.this))
                return self._apply(partial(bounds.monotonic, power), node.expression)
            case _ if self._may_overflow(node):
                raise _NotUnderstood
            case exp.Neg():
                return self._apply(bounds.negate, node.this)
            case exp.Abs():
                return self._apply(bounds.absolute, node.this)
            case _ if type(node) in _ARITHMETIC:
                operation = partial(bounds.monotonic, _ARITHMETIC[type(node)])
                return self._apply(operation, node.this, node.expression)
        raise _NotUnderstood

    def _apply(self, function: Callable[..., Any], *nodes: Any) -> Callable[[pa.RecordBatch], Any]:
        terms = list(map(self._term, nodes))
        return lambda rows: function(*(term(rows) for term in terms))

    def _may_overflow(self, node: Any) -> bool:
        """Outside ANSI mode, integers wrap round. And long decimals lose their fractions."""
        fields = [self._fields.get(each.name.lower()) for each in node.find_all(exp.Column)]
        is_float = node.find(exp.Ln, exp.Log, exp.Sqrt, exp.Pow) or any(
            field and pa.types.is_floating(field.type) for field in fields
        )
        is_fraction = node.find(exp.Div) or not all(n.is_int for n in node.find_all(exp.Literal))
        return not (node.is_number or is_float or (is_fraction and len(fields) < 2))

    def _column(self, node: Any, *kinds: Callable[[pa.DataType], bool]) -> str:
        """The name of the column that `node` is, if it is of one of these `kinds`, or any."""
        is_plain = isinstance(node, exp.Column) and not node.table
        field = self._fields.get(node.name.lower()) if is_plain else None
        if field is None or (kinds and not any(is_kind(field.type) for is_kind in kinds)):
            raise _NotUnderstood
        self.columns.add(field.name)
        return str(field.name)


def _constant(text: str) -> Bounds:
    value = float(text)
    is_short = len(text) <= _EXACT_DIGITS and value <= bounds.LARGEST_EXACT_INTEGER
    return bounds.exactly(value) if is_short else bounds.about(value)


def _base(node: Any) -> float:
    if not (isinstance(node, exp.Literal) and node.is_number and float(node.name) >= 2):
        raise _NotUnderstood
    return float(node.name)


def _joined(join: np.ufunc, tests: Iterable[Test]) -> Test:
    return lambda rows: reduce(join, (test(rows) for test in tests))
