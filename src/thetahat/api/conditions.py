"""A fit's regularity conditions, as a table."""

import textwrap

import numpy as np
import pandas as pd

from thetahat.inference.conditions import identification, smoothness, stability
from thetahat.inference.conditions.site import Finding, Site
from thetahat.inference.links import is_likelihood
from thetahat.inference.result import Result
from thetahat.report.tables import printable
from thetahat.simulation.information_test import information_matrix_test

_CHECKS = {
    "A1": ("the log density has three derivatives", smoothness.derivatives_exist),
    "A2": ("two derivatives pass under the integral", smoothness.derivatives_commute),
    "A3": ("the information is positive definite", identification.information_is_definite),
    "A4": ("the estimate is smooth in what is plugged in", stability.plug_in_is_stable),
    "A5": ("the third derivatives are bounded", stability.likelihood_is_quadratic),
    "A6": ("different parameters give different laws", identification.parameters_are_identified),
    "IM": ("the model is true (information-matrix test)", information_matrix_test),
}


class Conditions(pd.DataFrame):
    """A data frame that prints its evidence in full. What is derived from it is a plain one."""

    def __repr__(self) -> str:
        if list(self.columns) != ["condition", "result", "evidence"]:
            return super().__repr__()
        return "\n".join(
            f"{name}  {result:<13}  {condition}\n"
            + textwrap.fill(printable(evidence), 100, initial_indent=" " * 19, subsequent_indent=" " * 19)
            for name, condition, result, evidence in self.itertuples()
        )

    def _repr_html_(self) -> str:
        return self.to_html()


@np.errstate(all="ignore")
def condition_table(result: Result) -> pd.DataFrame:
    last = result.run.steps[-1]
    if is_likelihood(last) and last.task.free:
        site = Site(result)
        findings = [examine(site) for _, examine in _CHECKS.values()]
    else:
        findings = [Finding("not checkable", "The last stage maximises no likelihood.")] * len(_CHECKS)
    rows = [(title, found.result, found.evidence) for (title, _), found in zip(_CHECKS.values(), findings)]
    return Conditions(rows, index=list(_CHECKS), columns=["condition", "result", "evidence"])
