"""`thetahat study`."""

import re
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from thetahat.api.simulation import study
from thetahat.language.reading import mentioned_names
from thetahat.report.serial import frame_to_json
from thetahat_cli.inputs import checked_stages, given, read_data, read_stages
from thetahat_cli.outputs import check_output, save_figure
from thetahat_cli.parsers import READER_FLAGS
from thetahat_cli.wording import CallError

_NAMED = re.compile(r"\s*(\w[\w .-]*?)\s*=(.*)", re.DOTALL)


def run(call: Namespace) -> int:
    model, *later = read_stages(call)
    if later:
        raise CallError("The model to draw from is one text. Stages belong in --estimator NAME=FIRST SECOND.")
    estimators = _estimators(call.estimator or (), model)
    check_output(call, "plot")
    table = None
    if call.file is not None:
        wanted = [name for spec in (model, *estimators.values()) for name in mentioned_names(spec)]
        table = read_data(call, wanted, ())
    elif flags := given(call, *READER_FLAGS):
        raise CallError(f"--{next(iter(flags))} says how to read --data, so it needs that too.")
    options = given(call, "n", "reps", "seed", "level")
    found = study(model, call.params, data=table, estimators=estimators or None, **options)
    if call.plot is not None:
        save_figure(found.plot(), Path(call.plot))
    facts = {name: getattr(found, name) for name in ("model", "n", "reps", "seed", "level", "notes")}
    print(frame_to_json(found.table, **facts) if call.json else found)
    return 0


def _estimators(uses: Sequence[Sequence[str]], model: str) -> dict[str, list[str]]:
    found = {}
    for first, *later in uses:
        named = _NAMED.fullmatch(f"mle={model}" if first == "mle" and not later else first)
        if named is None:
            raise CallError(
                f"--estimator takes `mle`, or NAME=MODEL as in 'mean=m := mean(x)', not {first!r}."
            )
        if named[1] in found:
            raise CallError(f"--estimator names {named[1]!r} twice.")
        found[named[1]] = checked_stages([named[2], *later])
    return found
