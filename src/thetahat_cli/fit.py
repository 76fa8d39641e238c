"""`thetahat fit`."""

import warnings
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from thetahat.api.fit import Fit
from thetahat.api.fitting import fit
from thetahat.errors import DataError, FitWarning, ModelError
from thetahat.inference.result import Result
from thetahat.language.reading import mentioned_names, observed_names
from thetahat.partitions import open_table
from thetahat.report.serial import to_json
from thetahat.report.tables import Intervals
from thetahat.report.text import summary
from thetahat_cli.inputs import check_order, given, read_data, read_stages
from thetahat_cli.outputs import check_output, save_figure
from thetahat_cli.parsers import READER_FLAGS
from thetahat_cli.plugin import read_plugin, with_digests
from thetahat_cli.wording import CallError, as_flags, tell

_COLUMNS = ("weights", "sampling_weights", "cluster")


def run(call: Namespace) -> int:
    check_order(call)
    stages = read_stages(call)
    if call.reps is not None and call.intervals != "bootstrap":
        raise CallError("--reps counts the replicates of --intervals bootstrap, so it needs that too.")
    check_output(call, "report")
    check_output(call, "plot")
    mentioned, columns = mentioned_names(stages), given(call, *_COLUMNS)
    wanted = [*mentioned, *columns.values()]
    folder = None if given(call, *READER_FLAGS) else open_table(call.file, lambda: wanted)
    table = folder or read_data(call, wanted, observed_names(stages))
    plugin = None if call.plugin is None else read_plugin(call.plugin, table, mentioned)
    options = given(call, "start", "fixed", "cov", "penalty", "missing", "seed")
    with warnings.catch_warnings():
        if not call.json:
            warnings.simplefilter("ignore", FitWarning)  # the summary says it all
        fitted = fit(stages, table, plugin=plugin, **columns, **options)
    result, intervals = fitted._result, _intervals(fitted, call)
    if not call.json:
        result = _with_flags(result)
    # Files come first, so that a reader who closes the pipe does not lose them.
    if call.plot is not None:
        _plot(fitted, Path(call.plot))
    if call.report is not None:
        from thetahat.report.html import write_report

        write_report(result, call.report, intervals)
    if call.json:
        used = result.model.columns
        print(with_digests(to_json(result, intervals), table, used))
    else:
        print(summary(result, intervals))
    return 0 if fitted.status == "converged" else 1


def _plot(fitted: Fit, path: Path) -> None:
    try:
        save_figure(fitted.plot(), path)
    except (ModelError, DataError) as refusal:  # the summary is still wanted
        tell(f"warning: There is no figure. {as_flags(str(refusal))}")


def _intervals(fitted: Fit, call: Namespace) -> Intervals | None:
    """Return None for the summary's own 95% Wald intervals, which need no pandas."""
    method, level = call.intervals or "wald", call.level or 0.95
    if (method, level) == ("wald", 0.95):
        return None
    if method == "bootstrap":
        ends = fitted.bootstrap(**given(call, "reps", "seed")).conf_int(level)
    else:
        ends = fitted.conf_int(level, call.intervals or "wald")
    remarks, ends = ends.attrs.get("remarks", {}), ends.reindex(fitted.params.index)
    return Intervals(ends["lower"].to_numpy(), ends["upper"].to_numpy(), method, level, remarks)


def _with_flags(result: Result) -> Result:
    notes = tuple(replace(note, message=as_flags(note.message)) for note in result.diagnoses)
    return replace(result, run=replace(result.run, diagnoses={0: notes}))
