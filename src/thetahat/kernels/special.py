"""Vector gamma functions and normal tails."""

import ctypes
import math
from functools import partial

from llvmlite import binding as llvm

from thetahat.graph.numeric import STIRLING_FROM, stirling_coefficients
from thetahat.graph.ops import LOG_SQRT_2PI
from thetahat.kernels.elementary import call, exp, lane_by_lane, libm, log, out_of_line, patched, polynomial
from thetahat.kernels.ir import DOUBLE, Type, Value
from thetahat.kernels.jit import PREFIX

# From mpmath.chebyfit at 50 digits, lowest power first: lgamma(2 + t) / t for |t| <= 1/2, and
# (z + 5) normcdf(-z) exp(z^2 / 2) as a function of (z - 5) / (z + 5) for z >= 0.
_LGAMMA = (
    0.42278433509846713, 0.32246703342411326, -0.0673523010531981, 0.02058080842778038,
    -0.0073855510286719986, 0.002890510331034267, -0.0011927539118428156, 0.0005096695154115458,
    -0.00022315475400520507, 9.945767355819498e-05, -4.49263133791557e-05, 2.0505590755833454e-05,
    -9.438715099211532e-06, 4.38470440459836e-06, -2.0439048107029907e-06, 9.200527894968101e-07,
    -4.3252393445604814e-07, 2.78740805211359e-07, -1.3219945666117874e-07,
)  # fmt: skip
_NORMAL_TAIL = (
    0.769193049750063, -0.665382502890057, 0.4953056159699761, -0.3135331566712811, 0.16502036617040705,
    -0.0691186387070788, 0.02079506679927978, -0.0029933767588929696, -0.0007978693896214666,
    0.0005448989678067301, -5.937580520734689e-05, -4.976232562740196e-05, 1.6681634711293694e-05,
    3.979355531855443e-06, -2.770734796050303e-06, -3.3353249867432987e-07, 4.364151268952791e-07,
    3.856007040219001e-08, -7.048962494230879e-08, -6.932887246302887e-09, 1.1312676436572751e-08,
    1.2682007125726964e-09, -1.5616328191231981e-09, -1.3257025388451077e-10, 1.293585043172264e-10,
)  # fmt: skip


@out_of_line
def scaled_tail(z: Value) -> Value:
    """Return normcdf(-z) exp(z^2 / 2) for z >= 0, which is erfcx(z / sqrt(2)) / 2."""
    inverse = 1 / (z + 5)
    return inverse * polynomial((z < 5).choose((z * inverse).fma(2, -1), inverse.fma(-10, 1)), _NORMAL_TAIL)


@out_of_line
def bell(z: Value) -> Value:
    """Return exp(-z^2 / 2), corrected for the rounding of the square."""
    z = (abs(z) > 40).choose(40, z)
    square = z * z
    rough = exp(-0.5 * square)
    return rough.fma(-0.5 * z.intrinsic("fma", z, -square), rough)


@out_of_line
def erf(x: Value) -> Value:
    taylor = [2 / math.sqrt(math.pi) * (-1) ** j / (math.factorial(j) * (2 * j + 1)) for j in range(19)]
    z = math.sqrt(2) * abs(x)
    far = (scaled_tail(z) * bell(z)).fma(-2, 1).intrinsic("copysign", x)
    return (abs(x) < 1).choose(x * polynomial(x * x, taylor), far)


@out_of_line
def norminv(p: Value) -> Value:
    from scipy.special import cython_special

    capsule = ctypes.py_object(cython_special.__pyx_capi__["ndtri"])
    unwrap = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    # The capsule's name is its signature, so a change in SciPy raises here and does not crash later.
    address = unwrap(("PyCapsule_GetPointer", ctypes.pythonapi))(
        capsule, b"double (double, int __pyx_skip_dispatch)"
    )
    llvm.add_symbol(PREFIX + "ndtri", address)
    return lane_by_lane(lambda lane: p.f.call(PREFIX + "ndtri", DOUBLE, lane, p.f.value(0, Type("i32"))), p)


def _raised(x: Value, exponent: int) -> Value:
    return x if exponent == 1 else x * _raised(x, exponent - 1)


def _stirling_series(order: int, inverse: Value) -> Value:
    return _raised(inverse, order + 1) * polynomial(inverse * inverse, stirling_coefficients(order))


def _stirling_formula(order: int, x: Value, inverse: Value) -> Value:
    """Return a derivative, the first or higher, of (x - 1/2) log(x) - x."""
    if order == 1:
        return inverse.fma(-0.5, log(x))
    factor = (-1) ** order * math.factorial(order - 2)
    return _raised(inverse, order - 1) * inverse.fma(factor * (order - 1) / 2, factor)


@out_of_line
def lgamma(x: Value) -> Value:
    # Small arguments move by whole steps to within 1/2 of 2, so the zeros at 1 and 2 keep their digits.
    nearest = x.intrinsic("rint")
    t = x - nearest
    product = (nearest < 2).choose((nearest < 1).choose(x.fma(x, x), x), 1)
    for step in range(2, int(STIRLING_FROM)):
        product = (nearest > step).choose(product * (t + step), product)
    large = x >= STIRLING_FROM
    logarithm = log(large.choose(x, product))
    small = t.fma(polynomial(t, _LGAMMA), (nearest < 2).choose(-logarithm, logarithm))
    usual = large.choose(
        (x - 0.5).fma(logarithm - 1, _stirling_series(0, 1 / x) + (LOG_SQRT_2PI - 0.5)), small
    )
    return patched(usual, x < 0, lambda: libm("lgamma", x))


def polygamma(order: int, x: Value) -> Value:
    return call(f"polygamma{order}", partial(_polygamma, order), x)


def _polygamma(order: int, x: Value) -> Value:
    # Higher orders need a larger argument before Stirling's series converges.
    shift = int(STIRLING_FROM) + 2 * max(order - 1, 0)
    small = x < shift
    moved = small.choose(x + shift, x)
    inverse = 1 / moved
    far = _stirling_formula(order + 1, moved, inverse) + _stirling_series(order + 1, inverse)

    def recurrence() -> Value:
        total = far
        for step in reversed(range(0, shift, 2)):  # two terms share a division
            a, b = x + step if step else x, x + (step + 1)
            shared = 1 / (a * b)
            terms = _raised(b * shared, order + 1) + _raised(1 / b if step == 0 else a * shared, order + 1)
            total = terms.fma(-((-1) ** order) * math.factorial(order), total)
        return total

    def reflection() -> Value:
        # polygamma(x) -+ polygamma(1 - x) has period 1, so it is taken at the fractional part of x.
        above, below = abs(x - x.intrinsic("floor")), abs(x.intrinsic("ceil") - x)
        mirrored = polygamma(order, 1 + abs(x)) - polygamma(order, below)
        return mirrored.fma((-1) ** order, polygamma(order, above))

    return patched(patched(far, small, recurrence), x < 0, reflection)


def stirling(order: int, x: Value) -> Value:
    return call(f"stirling{order}", partial(_stirling, order), x)


def _stirling(order: int, x: Value) -> Value:
    inverse = 1 / x

    def direct() -> Value:
        if order == 0:
            return lgamma(x) - (x - 0.5) * log(x) + x - LOG_SQRT_2PI
        return polygamma(order - 1, x) - _stirling_formula(order, x, inverse)

    return patched(_stirling_series(order, inverse), x < STIRLING_FROM, direct)
