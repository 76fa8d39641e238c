"""Vector exponentials, logarithms and powers. Their polynomials are plain Taylor series."""

import math
from collections.abc import Callable, Sequence
from functools import partial, wraps

from thetahat.kernels.ir import DOUBLE, LANES, VECTOR, Value
from thetahat.kernels.jit import routine

# log(2) in two parts; the first has 32 bits, so its product with an exponent is exact.
_LOG_2_HIGH, _LOG_2_LOW = 2977044471 / 2**32, 1.9082149292705877e-10
_ROUNDER = 1.5 * 2.0**52  # adding it rounds to a whole number, which the low bits then hold
_ONE_BITS, _SQRT_HALF_BITS = 0x3FF0000000000000, 0x3FE6A09E667F3BCD


def call(name: str, write: Callable[..., Value], *args: Value) -> Value:
    """Call the library's routine of this name, whose body is `write`."""
    return args[0].f.call(routine(name, write, *(arg.type for arg in args)), VECTOR, *args)


def out_of_line(write: Callable[..., Value]) -> Callable[..., Value]:
    """Compile this function once a process, and call it from wherever it is used."""
    return wraps(write)(lambda *args: call(write.__name__, write, *args))


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Return sum c[j] x^j. The even and the odd terms form two chains, which halves the latency."""
    square = x * x
    chains = []
    for terms in (coefficients[0::2], coefficients[1::2]):
        total = x.f.value(terms[-1])
        for term in reversed(terms[:-1]):
            total = total.fma(square, term)
        chains.append(total)
    return chains[1].fma(x, chains[0])


def lane_by_lane(scalar: Callable[..., Value], *args: Value) -> Value:
    f = args[0].f
    result = [args[0]]
    with f.loop(0, LANES, 1, result) as place:
        value = scalar(*(arg.lane(place) for arg in args))
        result[0] = f.emit(VECTOR, f"insertelement {result[0]}, {value}, {place}")
    return result[0]


def libm(symbol: str, *args: Value) -> Value:
    """Apply a function of the C library to each lane."""

    def scalar(*lanes: Value) -> Value:
        return lanes[0].f.call(symbol, DOUBLE, *lanes)

    return call(f"libm.{symbol}", partial(lane_by_lane, scalar), *args)


def patched(usual: Value, rare: Value, instead: Callable[[], Value]) -> Value:
    """Return `instead()` in the `rare` lanes, and do not run it if there are none."""
    result = [usual]
    with usual.f.when(rare.any(), result):
        result[0] = rare.choose(instead(), usual)
    return result[0]


def _split_exp(x: Value) -> tuple[Value, Value, Value]:
    """Return p, a, b with exp(x) = (1 + p) a b. Two powers of 2 reach subnormals with one rounding."""
    x = (x < -750).choose(-750, x)
    x = (x > 710).choose(710, x)
    rounded = x.fma(1 / math.log(2), _ROUNDER + 2046)
    k = rounded - (_ROUNDER + 2046)
    r = k.fma(-_LOG_2_LOW, k.fma(-_LOG_2_HIGH, x))
    p = (r * r).fma(polynomial(r, [1 / math.factorial(j) for j in range(2, 14)]), r)
    both = rounded.cast("bitcast", "i64")
    half = both >> 1
    return p, (half << 52).cast("bitcast", "double"), ((both - half) << 52).cast("bitcast", "double")


@out_of_line
def exp(x: Value) -> Value:
    p, a, b = _split_exp(x)
    return p.fma(a, a) * b


@out_of_line
def expm1(x: Value) -> Value:
    p, a, b = _split_exp(x)
    scale = a * b
    return (x > 40).choose(p.fma(a, a) * b, x.equals(0).choose(x, p.fma(scale, scale - 1)))


def _split_log(x: Value) -> tuple[Value, Value]:
    """Return k, m with x = 2^k (1 + m) and 1 + m within a factor sqrt(2) of 1, for finite x > 0."""
    subnormal = x < 2.0**-1022
    bits = subnormal.choose(x * 2.0**54, x).cast("bitcast", "i64") + (_ONE_BITS - _SQRT_HALF_BITS)
    exponent = ((bits >> 52) | 0x4330000000000000).cast("bitcast", "double")  # 2^52 + the biased exponent
    mantissa = ((bits & (2**52 - 1)) + _SQRT_HALF_BITS).cast("bitcast", "double")
    return exponent - subnormal.choose(2.0**52 + 1023 + 54, 2.0**52 + 1023), mantissa - 1


def _atanh_rest(s: Value, terms: int) -> Value:
    """Return 2 atanh(s) / s - 2. With s = m / (2 + m), log(1 + m) = 2 atanh(s) and 2s = m - sm."""
    square = s * s
    return square * polynomial(square, [2 / (2 * j + 3) for j in range(terms)])


def _log_plus(x: Value, small: Value | None = None) -> Value:
    k, m = _split_log(x)
    s = m / (2 + m)
    low = k * _LOG_2_LOW if small is None else k.fma(_LOG_2_LOW, small)
    usual = k.fma(_LOG_2_HIGH, m + s.fma(_atanh_rest(s, 10) - m, low))
    edge = x.equals(0).choose(-math.inf, (x < 0).choose(math.nan, x))
    return ((x > 0) & (x < math.inf)).choose(usual, edge)


@out_of_line
def log(x: Value) -> Value:
    return _log_plus(x)


@out_of_line
def log1p(x: Value) -> Value:
    rounded = 1 + x
    return rounded.equals(1).choose(x, _log_plus(rounded, (x - (rounded - 1)) / rounded))


@out_of_line
def log1pmx(x: Value) -> Value:
    s = x / (2 + x)
    series = s * (_atanh_rest(s, 17) - x)
    return patched(series, ~(abs(s) < 1 / 3), lambda: x.equals(math.inf).choose(-x, log1p(x) - x))


@out_of_line
def power(base: Value, exponent: Value) -> Value:
    # The logarithm is carried as a sum of two numbers, since the exponent magnifies its error.
    k, m = _split_log(base)
    divisor = 2 + m
    s = m / divisor
    s_low = ((-s).intrinsic("fma", divisor, m) - s * (m - (divisor - 2))) / divisor
    whole, twice = k * _LOG_2_HIGH, s + s
    head = whole + twice
    rest = k.fma(_LOG_2_LOW, s_low * (s * s).fma(2, 2) + (twice - (head - whole)))
    rest = s.fma(_atanh_rest(s, 11), rest)
    high = head + rest
    y = exponent * high
    y_low = exponent.fma(rest - (high - head), exponent.intrinsic("fma", high, -y))
    rough = exp(y)
    usual = (base > 0) & (base < math.inf) & (abs(y) < 708)
    return patched(rough.fma(y_low, rough), ~usual, lambda: libm("pow", base, exponent))
