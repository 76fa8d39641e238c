"""`thetahat example`."""

import inspect
import warnings
from argparse import Namespace
from pathlib import Path

from thetahat import examples
from thetahat.errors import FitWarning
from thetahat_cli.outputs import save_figure
from thetahat_cli.wording import CallError, nearest, tell


def run(call: Namespace) -> int:
    if call.name is None:
        if (call.reps, call.plot, call.threads) != (None, None, None):
            raise CallError("Name the example to run. `thetahat example` lists them.")
        print(f"Run one as `thetahat example NAME`.\n\n{examples.listing()}")
        return 0
    if call.name not in examples.EXAMPLES:
        near = nearest(call.name, examples.EXAMPLES)
        raise CallError(f"There is no example {call.name!r}.{near} `thetahat example` lists them.")
    example = examples.EXAMPLES[call.name]
    if call.reps is not None and "reps" not in inspect.signature(example).parameters:
        raise CallError(f"--reps is for the studies, and {call.name} is none.")
    if call.plot is not None:
        Path(call.plot).mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FitWarning)  # the summaries say it all
        results = example() if call.reps is None else example(reps=call.reps)
    if call.plot is not None:
        for label, result in results.items():
            path = Path(call.plot, f"{call.name}-{label}.png")
            save_figure(result.plot(), path)
            tell(f"wrote {path}")
    return 0
