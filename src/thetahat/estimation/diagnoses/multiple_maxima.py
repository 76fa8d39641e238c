"""Another local maximum that is nearly as high as the best."""

from collections.abc import Sequence

from thetahat.estimation.diagnoses.words import listed
from thetahat.estimation.results import Diagnosis, Maximum

_CLOSE = 10.0


def rivals(best: Maximum, maxima: Sequence[Maximum]) -> list[Diagnosis]:
    close = [m for m in maxima if not m.spurious and -1e-6 < best.loglik - m.loglik < _CLOSE]
    if not close:
        return []
    where = listed((f"{name} = {value:.4g}" for name, value in close[0].params.items()), most=6)
    gap = max(round(best.loglik - close[0].loglik, 6), 0)
    count = "Another local maximum lies" if len(close) == 1 else f"{len(close)} other local maxima lie"
    return [
        Diagnosis(
            "multiple_maxima",
            tuple(best.params),
            f"{count} within {_CLOSE:.0f} log-likelihood units of this, the highest found; the next is "
            f"{gap:.3g} lower, at {where}. Standard errors describe this peak alone: see fit.maxima and the profile.",
        )
    ]
