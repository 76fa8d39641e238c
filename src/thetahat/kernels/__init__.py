"""Expression graphs as vectorised, multi-threaded machine code. Knows no distributions."""

from thetahat.kernels.design import Design, Factor
from thetahat.kernels.pointwise import compute
from thetahat.kernels.sums import BoundSums, Sums
from thetahat.kernels.threads import set_threads, single_blas_thread, single_thread, thread_count
from thetahat.kernels.warming import warm_up

__all__ = [
    "BoundSums",
    "Design",
    "Factor",
    "Sums",
    "compute",
    "set_threads",
    "single_blas_thread",
    "single_thread",
    "thread_count",
]

warm_up()
