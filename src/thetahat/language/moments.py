"""The right side of `p := ...`: a formula in sample statistics and earlier estimates."""

from typing import Literal

from thetahat.graph import Expr, ops, parameter
from thetahat.language.expressions import Evaluator
from thetahat.language.model import SampleStatistic
from thetahat.language.tree import Node
from thetahat.language.vocabulary import STATISTICS


class MomentFormula:
    """`expr`, and the `statistics` that stand in it as parameters, inner ones first."""

    def __init__(self, name: str, node: Node, evaluator: Evaluator) -> None:
        self._name, self._evaluator = name, evaluator
        self._found: dict[tuple[str, tuple[Expr, ...], float], SampleStatistic] = {}
        evaluator.forms = dict.fromkeys(STATISTICS, self._call)
        self.expr = evaluator.number(node)
        self.statistics = tuple(self._found.values())
        if self.expr.varies:
            raise node.error(
                "After `:=` a column must stand inside a statistic such as mean(...). For a value in each "
                "row, write `=`."
            )
        if not self.expr.symbols:
            raise node.error("This is a fixed number, so there is nothing to estimate. Write `=`.")

    def _call(self, node: Node) -> Expr:
        if node.value in ("cov", "corr"):
            x, y = [self._data(arg) for arg in node.arguments("x", "y").values()]
            covariance = self._statistic("cov", f"cov({x[1]}, {y[1]})", x[0], y[0])
            return covariance if node.value == "cov" else covariance / (self._sd(*x) * self._sd(*y))
        if node.value == "quantile":
            data, level = node.arguments("x", "q").values()
            q = self._evaluator.literal(level)
            if not (isinstance(q, float) and 0 < q < 1):
                raise level.error("A quantile's level must be a number strictly between 0 and 1.")
            return self._statistic("quantile", node.source, self._data(data)[0], level=q)
        expr, source = self._data(node.arguments("x")["x"])
        if node.value in ("var", "sd"):
            return self._variance(expr, source) if node.value == "var" else self._sd(expr, source)
        return self._statistic("mean" if node.value == "mean" else "quantile", node.source, expr)

    def _data(self, node: Node) -> tuple[Expr, str]:
        if not (expr := self._evaluator.number(node)).varies:
            raise node.error("A statistic needs a column, and this is the same in every row.")
        return expr, node.source

    def _variance(self, expr: Expr, source: str) -> Expr:
        return self._statistic("cov", f"var({source})", expr, expr)

    def _sd(self, expr: Expr, source: str) -> Expr:
        return ops.sqrt(self._variance(expr, source))

    def _statistic(
        self, kind: Literal["mean", "cov", "quantile"], source: str, *args: Expr, level: float = 0.5
    ) -> Expr:
        # The backtick keeps the symbol apart from any that a user can write.
        new = SampleStatistic(parameter(f"{source}`{self._name}"), kind, args, source, level)
        return self._found.setdefault((kind, args, level), new).symbol
