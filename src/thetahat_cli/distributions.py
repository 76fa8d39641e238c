"""`thetahat distributions`."""

from argparse import Namespace
from pathlib import Path

import pandas as pd

from thetahat.api.comparison import fit_distributions
from thetahat.report.serial import frame_to_json
from thetahat_cli.inputs import given, read_data
from thetahat_cli.outputs import check_output, save_figure
from thetahat_cli.wording import as_flags, tell


def run(call: Namespace) -> int:
    check_output(call, "plot")
    columns = given(call, "column", "left", "right", "weights")
    table = read_data(call, list(columns.values()), [call.column or "x"])
    found = fit_distributions(table, **columns, **given(call, "families", "reps", "missing", "seed"))
    ranked = found.table["aic"].notna().any()
    if call.plot is not None and ranked:
        save_figure(found.plot(), Path(call.plot))
    elif call.plot is not None:
        tell("warning: No family has a maximum, so there is no figure.")
    if call.json:
        rows = found.to_frame()
        for field in ("params", "se"):
            rows[field] = pd.Series({name: dict(getattr(fit, field)) for name, fit in found.fits.items()})
        print(frame_to_json(rows, column=found.column, unsuitable=found.unsuitable))
    else:
        print(as_flags(repr(found)))
    return 0 if ranked else 1
