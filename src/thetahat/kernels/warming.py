"""The routines that most models share, compiled on a spare core while the package is being imported."""

import threading
from contextlib import suppress

from thetahat.errors import ModelError
from thetahat.kernels import elementary, special
from thetahat.kernels.driver import driver
from thetahat.kernels.ir import VECTOR, Function
from thetahat.kernels.jit import link
from thetahat.kernels.predictors import routines_for
from thetahat.kernels.threads import thread_count


def warm_up() -> None:
    # A wrong THETAHAT_THREADS is for the first fit to report, and some platforms start no threads.
    with suppress(ModelError, RuntimeError):
        if thread_count() > 1:
            # Not the pool's thread, which would stay and make a later fork unsafe.
            threading.Thread(target=_compile_library, name="thetahat-warm-up").start()


def _compile_library() -> None:
    driver()
    routines_for("dense")
    caller = Function("caller", VECTOR)
    (x,) = caller.args
    for function in (elementary.log, elementary.log1p, special.lgamma, special.bell, special.scaled_tail):
        function(x)
    for order in range(3):
        special.stirling(order, x)
    link(caller.needs)
