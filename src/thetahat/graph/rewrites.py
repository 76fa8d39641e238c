"""Rewrites, applied as nodes are built. Each keeps the value and gains range, accuracy or speed."""

from collections.abc import Callable
from dataclasses import dataclass

from thetahat.graph.expr import CONSTANT, INF, ONE, ZERO, Expr, Op, column, constant, intern, substitute
from thetahat.graph.ops import (
    add,
    both,
    divide,
    either,
    equal,
    exp,
    expm1,
    inverse_mills,
    log,
    log1mexp,
    log1p,
    log_logistic,
    log_normcdf,
    logaddexp,
    logistic,
    multiply,
    negative,
    normcdf,
    normpdf,
    power,
    select,
    sqrt,
    subtract,
    times,
    where,
)

X, Y, A, B = WILDCARDS = tuple(column(f"`{name}") for name in "XYAB")
_MINUS_ONE = constant(-1)


@dataclass(frozen=True)
class Rewrite:
    """Wherever `pattern` matches, build `result`. X, Y, A and B match anything."""

    pattern: Expr
    result: Expr
    why: str

    def __call__(self, *args: Expr) -> Expr | None:
        found = _match_arguments(self.pattern, args, {})
        return None if found is None else substitute([self.result], found)[0]


def _match_arguments(
    pattern: Expr, args: tuple[Expr, ...], found: dict[Expr, Expr]
) -> dict[Expr, Expr] | None:
    for ordered in (args, args[::-1]) if pattern.op in (add, multiply) else (args,):
        trial: dict[Expr, Expr] | None = found
        for part, arg in zip(pattern.args, ordered):
            trial = None if trial is None else _match(part, arg, trial)
        if trial is not None:
            return trial
    return None


def _match(pattern: Expr, node: Expr, found: dict[Expr, Expr]) -> dict[Expr, Expr] | None:
    if pattern in WILDCARDS:
        return {**found, pattern: node} if found.get(pattern, node) is node else None
    if not pattern.args:
        return found if pattern is node else None
    return _match_arguments(pattern, node.args, found) if pattern.op is node.op else None


def _rule(*ops: Op) -> Callable[[Callable[..., Expr | None]], None]:
    def register(function: Callable[..., Expr | None]) -> None:
        for op in ops:
            op.rewrites.append(function)

    return register


# Identities of arithmetic are functions, not patterns, because nearly every node passes through them.
@_rule(add)
def _tidy_sum(a: Expr, b: Expr) -> Expr | None:
    if a is ZERO or b is ZERO:
        return b if a is ZERO else a
    if b.op is negative:
        return a - b.args[0]
    return b - a.args[0] if a.op is negative else None


@_rule(subtract)
def _tidy_difference(a: Expr, b: Expr) -> Expr | None:
    if a is ZERO or b is ZERO:
        return a if b is ZERO else -b
    return a + b.args[0] if b.op is negative else None


@_rule(multiply)
def _tidy_product(a: Expr, b: Expr) -> Expr | None:
    for unit, other in ((a, b), (b, a)):
        if unit is ONE or unit is _MINUS_ONE:
            return other if unit is ONE else -other
    return None


@_rule(times)
def _tidy_guarded_product(a: Expr, b: Expr) -> Expr | None:
    if a.op is CONSTANT:
        return ZERO if a.payload == 0 else a * b
    return a * b if b.op is CONSTANT and abs(b.payload) < float("inf") else None


@_rule(divide)
def _tidy_quotient(a: Expr, b: Expr) -> Expr | None:
    return a if b is ONE else None


@_rule(negative)
def _double_negative(a: Expr) -> Expr | None:
    return a.args[0] if a.op is negative else None


@_rule(power)
def _small_power(base: Expr, exponent: Expr) -> Expr | None:
    """Multiplication is far cheaper than the general power."""
    if exponent.op is not CONSTANT:
        return None
    k: float = exponent.payload
    if abs(k) == 0.5:
        return sqrt(base) if k > 0 else 1 / sqrt(base)
    if not (abs(k) <= 8 and k.is_integer()):
        return None
    if k < 0:
        return 1 / base**-k
    return ONE if k == 0 else base if k == 1 else base ** (k // 2) * base ** (k - k // 2)


@_rule(where)
def _settled_condition(condition: Expr, a: Expr, b: Expr) -> Expr | None:
    if condition.op is CONSTANT:
        return a if condition.payload != 0 else b
    return a if a is b else None


@_rule(select)
def _settled_choice(index: Expr, *choices: Expr) -> Expr | None:
    return (
        choices[int(index.payload)] if index.op is CONSTANT and index.payload in range(len(choices)) else None
    )


@_rule(both)
def _settled_conjunction(a: Expr, b: Expr) -> Expr | None:
    return ZERO if a is ZERO or b is ZERO else None


@_rule(either)
def _settled_disjunction(a: Expr, b: Expr) -> Expr | None:
    return ONE if a is ONE or b is ONE else None


def _weighted_logaddexp(a: Expr, x: Expr, b: Expr, y: Expr) -> Expr:
    """log(a exp(x) + b exp(y)) for weights of either sign: the larger exponent is taken outside."""
    gap = where(equal(x, y) & equal(abs(x), INF), 0, y - x)  # inf - inf would be NaN
    return where(x < y, y + log(a * exp(x - y) + b), x + log(a + b * exp(gap)))


REWRITES = (
    Rewrite(abs(-X), abs(X), "lets logistic(x) and logistic(-x) share one exponential"),
    Rewrite(1 / (1 + exp(X)), logistic(-X), "names the function, so that the rules below see it"),
    Rewrite(exp(X) / (1 + exp(X)), logistic(X), "inf / inf above 709"),
    Rewrite(normpdf(X) / normcdf(X), inverse_mills(X), "0 / 0 below -38"),
    Rewrite(normpdf(X) / normcdf(-X), inverse_mills(-X), "0 / 0 above 38"),
    Rewrite(1 - logistic(X), logistic(-X), "cancels in the upper tail"),
    Rewrite(1 - normcdf(X), normcdf(-X), "cancels in the upper tail"),
    Rewrite(1 - exp(X), -expm1(X), "cancels near 0"),
    Rewrite(exp(X) - 1, expm1(X), "cancels near 0"),
    Rewrite(1 + expm1(X), exp(X), "cancels far below 0"),
    Rewrite(1 - (1 - X), X, "cancels near 0"),
    Rewrite(log(exp(X)), X, "exp overflows and underflows"),
    Rewrite(log(logistic(X)), log_logistic(X), "logistic underflows, and rounds to 1"),
    Rewrite(log(normcdf(X)), log_normcdf(X), "normcdf underflows below -38, and rounds to 1"),
    Rewrite(log(-expm1(X)), log1mexp(X), "rounds to log(1) far below 0"),
    Rewrite(log(1 + X), log1p(X), "the sum rounds a small term away"),
    Rewrite(log(1 - X), log1p(-X), "the difference rounds a small term away"),
    Rewrite(log(exp(X) + exp(Y)), logaddexp(X, Y), "both terms can underflow"),
    Rewrite(log(A * exp(X) + B * exp(Y)), _weighted_logaddexp(A, X, B, Y), "both terms can underflow"),
    Rewrite(log(A * exp(X)), log(A) + X, "exp overflows and underflows"),
    Rewrite(log(exp(X) / A), X - log(A), "exp overflows and underflows"),
    Rewrite(log1p(exp(X)), -log_logistic(-X), "exp overflows"),
    Rewrite(log1p(expm1(X)), X, "expm1 rounds to -1"),
    Rewrite(log1p(-exp(X)), log1mexp(X), "cancels near 0"),
    Rewrite(log1p(-logistic(X)), log_logistic(-X), "logistic rounds to 1"),
    Rewrite(log1p(-normcdf(X)), log_normcdf(-X), "normcdf rounds to 1"),
    Rewrite(log1p(-intern(subtract, (ONE, X))), log(X), "the difference rounds a small term away"),
    Rewrite(log1mexp(log_logistic(X)), log_logistic(-X), "the inner log rounds to 0"),
    Rewrite(log1mexp(log_normcdf(X)), log_normcdf(-X), "the inner log rounds to 0"),
    Rewrite(log1mexp(log1mexp(X)), X, "the inner log rounds to 0"),
)
for _rewrite in REWRITES:
    _rewrite.pattern.op.rewrites.append(_rewrite)
