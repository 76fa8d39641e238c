"""Steps that compute linear predictors, and that turn derivatives by predictor into those by coefficient.

Each block of a design is first copied to the workspace, centred. A *line* is one working column times one
kept derivative; its products with a design's columns go to the gradient or to one row of the Hessian.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from thetahat.kernels.driver import BLOCK, ONES, PITCH, STEP, ZEROS, step
from thetahat.kernels.ir import DOUBLE, INTEGER, LANES, POINTER, VECTOR, VOID, Type, Value
from thetahat.kernels.jit import host, link, routine

Shape = tuple[int, tuple[int, ...]]  # a design's number of dense columns, and the widths of its factors
NARROW = 12  # up to this width, a factor is quicker as dummies in the workspace than by scattered additions
_TILE_WIDTH = 4


def _tile() -> tuple[int, int]:
    """Return the lines in a tile and the lanes in its sums: as many as the registers hold."""
    return (4, 8) if "+avx512f" in host()[1] else (3, 4)


class _Line(NamedTuple):
    values: int
    derivative: int
    row: int  # the place in the record where its row starts
    first: int = 0  # dense columns before this one are left to the other side of the diagonal
    codes: int = ZEROS  # for a wide factor, how many rows further down each product goes


def _predict_dense(fields: Value, pointers: Value, count: Value, work: Value, point: Value, _: Value) -> None:
    f = fields.f
    source, width, coefficient, copy_at, predictor_at = fields.fields(5)
    predictor, centers = work.at(predictor_at), pointers.at(source).load(POINTER)
    with f.loop(0, count, LANES) as row:
        predictor.at(row).store(f.value(0))
    with f.loop(0, width) as j:
        values, copy = pointers.at(source + j + 1).load(POINTER), work.at(copy_at + j * PITCH)
        center, slope = (f.value(place.load(DOUBLE)) for place in (centers.at(j), point.at(coefficient + j)))
        with f.loop(0, count, LANES) as row:
            # Many columns read in short bursts defeat the processor's own prefetching.
            options = (f.value(option, Type("i32")) for option in (0, 2, 1))  # read, outer cache, data
            f.call("llvm.prefetch.p0", VOID, values.at(row + BLOCK), *options)
            centered = values.at(row).load(VECTOR, f.lanes_below(count - row)) - center
            copy.at(row).store(centered)
            predictor.at(row).store(centered.fma(slope, predictor.at(row).load()))


def _read_factor(sources: Value, row: Value, count: Value, width: Value) -> tuple[Value, Value, Value]:
    """Return which rows have an entry, with their codes and values; both are 0 in the other rows."""
    codes, values = (sources.at(k).load(POINTER) for k in range(2))
    codes = codes.at(row, "i32").load(Type("i32", LANES), row.f.lanes_below(count - row), -1)
    codes = codes.cast("zext", "i64")
    present = codes < width
    return present, present.choose(codes, 0), values.at(row).load(VECTOR, present)


def _predict_narrow(
    fields: Value, pointers: Value, count: Value, work: Value, point: Value, _: Value
) -> None:
    f = fields.f
    source, width, coefficient, copy_at, predictor_at = fields.fields(5)
    with f.loop(0, count, LANES) as row:
        _, codes, values = _read_factor(pointers.at(source), row, count, width)
        total = [work.at(predictor_at + row).load()]
        with f.loop(0, width, 1, total) as j:
            dummy = codes.equals(j).choose(values, 0)
            work.at(copy_at + row + j * PITCH).store(dummy)
            total[0] = dummy.fma(point.at(coefficient + j).load(DOUBLE), total[0])
        work.at(predictor_at + row).store(total[0])


def _predict_wide(fields: Value, pointers: Value, count: Value, work: Value, point: Value, _: Value) -> None:
    source, width, coefficient, copy_at, predictor_at = fields.fields(5)
    with fields.f.loop(0, count, LANES) as row:
        present, codes, values = _read_factor(pointers.at(source), row, count, width)
        work.at(copy_at + row).store(values)
        work.at(copy_at + row + PITCH).store(codes)
        work.at(predictor_at + row).increase(values * point.at(coefficient).at(codes).load(VECTOR, present))


def _lines(fields: Value) -> list[list[Value]]:
    size = len(_Line._fields)
    return [fields.fields(size, first=4 + k * size) for k in range(_tile()[0])]


def _fold(a: Value, b: Value) -> Value:
    """Return the sums of neighbouring lanes of a, then of b."""
    places = range(2 * a.type.lanes)
    return a.shuffle(b, places[0::2]) + a.shuffle(b, places[1::2])


def _contract_dense(fields: Value, _: Value, count: Value, work: Value, __: Value, record: Value) -> None:
    f, (height, lanes) = fields.f, _tile()
    vector = Type("double", lanes)
    copy_at, width, coefficient, panel_at = fields.fields(4)
    lines, panel = _lines(fields), work.at(panel_at)
    with f.loop(0, count, LANES) as row:
        here = work.at(row)
        for k, (values, derivative, *_rest) in enumerate(lines):
            panel.at(row).at(k * PITCH).store(here.at(values).load() * here.at(derivative).load())
    with f.loop(lines[0][3], width, _TILE_WIDTH) as j:
        columns = work.at(copy_at + j * PITCH)
        sums = [f.value(0, vector)] * (height * _TILE_WIDTH)
        with f.loop(0, count, lanes, sums) as row:
            left = [panel.at(row).at(k * PITCH).load(vector) for k in range(height)]
            for column in range(_TILE_WIDTH):
                right = columns.at(row).at(column * PITCH).load(vector)
                for k in range(height):
                    sums[k * _TILE_WIDTH + column] = left[k].fma(right, sums[k * _TILE_WIDTH + column])
        places = f.integers(range(_TILE_WIDTH)) + j
        within = places < width
        for k, (_, _, start, first, _) in enumerate(_lines(fields)):
            a, b, c, d = sums[k * _TILE_WIDTH : (k + 1) * _TILE_WIDTH]
            total = _fold(_fold(a, b), _fold(c, d))
            if lanes > _TILE_WIDTH:
                total = total.shuffle(total, range(0, lanes, 2)) + total.shuffle(total, range(1, lanes, 2))
            record.at(start + coefficient + j).increase(total, within & (places >= first))


def _contract_wide(fields: Value, _: Value, count: Value, work: Value, __: Value, record: Value) -> None:
    copy_at, record_width, coefficient = fields.fields(3)
    lines = _lines(fields)
    with fields.f.loop(0, count) as row:
        here = work.at(row)
        value = here.at(copy_at).load(DOUBLE)
        target = record.at(coefficient + here.at(copy_at + PITCH).load(INTEGER))
        for values, derivative, start, _, codes in lines:
            product = value * here.at(values).load(DOUBLE) * here.at(derivative).load(DOUBLE)
            target.at(start + here.at(codes).load(INTEGER) * record_width).increase(product)


# For each kind of column: the routine that adds it to the predictor, and the one that meets it with lines.
_ROUTINES = {
    "dense": (_predict_dense, _contract_dense),
    "narrow": (_predict_narrow, _contract_dense),
    "wide": (_predict_wide, _contract_wide),
}


def routines_for(kind: str) -> list[int]:
    return list(link([routine(write.__name__, write, *STEP) for write in _ROUTINES[kind]]).values())


class _Part(NamedTuple):
    """A run of dense working columns, or one wide factor: its variable's number, and where its things are."""

    variable: int
    is_wide: bool
    width: int
    coefficient: int
    copy_at: int


class Layout:
    """The steps `before` and `after` the row kernel, for designs of these shapes.

    Variables are numbered with the scalars first. `derivatives` is the kept column of each (i, j), i <= j,
    that is not always 0, with i = -1 for a first derivative. A design's sources are its centres, its dense
    columns, then each factor's codes and values. `sources` and `used` continue from the counts given.
    """

    def __init__(
        self,
        shapes: Sequence[Shape],
        scalars: int,
        predictors_at: Sequence[int],
        derivatives: Mapping[tuple[int, int], int],
        sources: int,
        used: int,
    ) -> None:
        self._scalars, self._derivatives, self._panel_at = scalars, derivatives, used
        self.width, self.sources, self.used, self.cost = scalars, sources, used + _tile()[0] * PITCH, 0.0
        self.before: list[int] = []
        self.after: list[int] = []
        self._parts: list[_Part] = []
        for variable, ((dense, factors), predictor_at) in enumerate(zip(shapes, predictors_at), scalars):
            self._add_columns(variable, "dense", dense, predictor_at)
            for width in factors:
                self._add_columns(variable, "wide" if width > NARROW else "narrow", width, predictor_at)
        self.used += _TILE_WIDTH * PITCH  # the last tile may overhang
        for part in self._parts:
            if part.width:
                self._contract(part)

    def _add_columns(self, variable: int, kind: str, width: int, predictor_at: int) -> None:
        self.before += step(routines_for(kind)[0], self.sources, width, self.width, self.used, predictor_at)
        part = _Part(variable, kind == "wide", width, self.width, self.used)
        if kind == "narrow" and not self._parts[-1].is_wide:  # longer runs fill their tiles better
            run = self._parts.pop()
            part = run._replace(width=run.width + width)
        self._parts.append(part)
        columns = 2 if kind == "wide" else width
        self.width += width
        self.sources += 1 + width if kind == "dense" else 2
        self.used += columns * PITCH
        self.cost += 0.3 * columns

    def _row(self, coefficient: int) -> int:
        return 1 + (coefficient + 1) * self.width

    def _lines(self, part: _Part) -> list[_Line]:
        """Return the lines that meet this part, so that each pair of coefficients is met once in all."""
        lines = [
            _Line(ONES, self._derivatives[i, part.variable], self._row(i))
            for i in range(-1, self._scalars)
            if (i, part.variable) in self._derivatives
        ]
        for other in self._parts:
            pair = min(other.variable, part.variable), max(other.variable, part.variable)
            earlier = (other.is_wide, other.coefficient) <= (part.is_wide, part.coefficient)
            if not earlier or pair not in self._derivatives:
                continue
            derivative = self._derivatives[pair]
            if other.is_wide:
                lines.append(
                    _Line(other.copy_at, derivative, self._row(other.coefficient), 0, other.copy_at + PITCH)
                )
            else:
                lines += [
                    _Line(
                        other.copy_at + j * PITCH,
                        derivative,
                        self._row(other.coefficient + j),
                        j * (other is part),
                    )
                    for j in range(other.width)
                ]
        return lines

    def _contract(self, part: _Part) -> None:
        _, contract = routines_for("wide" if part.is_wide else "dense")
        lines, height = self._lines(part), _tile()[0]
        # Padding adds zeros, to different rows so that the additions need not wait for each other.
        lines += [
            _Line(ZEROS, ZEROS, self._row(max(self.width - 1 - k, 0))) for k in range(-len(lines) % height)
        ]
        extent = self.width if part.is_wide else part.width
        for first in range(0, len(lines), height):
            fields = [field for line in lines[first : first + height] for field in line]
            self.after += step(contract, part.copy_at, extent, part.coefficient, self._panel_at, *fields)
            self.cost += 3 if part.is_wide else 0.2 + 0.1 * (part.width - lines[first].first)
