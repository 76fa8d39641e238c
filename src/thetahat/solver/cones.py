"""The polyhedral cone of directions d with forms @ d >= 0, explored by linear programs."""

import numpy as np

from thetahat.arrays import Array

_ZERO = 1e-9  # forms have unit length, and directions lie in the unit box


def triangle_of(matrix: Array) -> Array:
    """Return R of the QR decomposition: few rows, with the same inner products between columns."""
    return np.asarray(np.linalg.qr(matrix, mode="r"))


def null_space(matrix: Array) -> Array:
    """Return an orthonormal basis of what `matrix`, whose columns have at most unit length, sends to 0."""
    width = matrix.shape[1]
    _, singular, directions = np.linalg.svd(triangle_of(np.vstack([matrix, np.zeros((width, width))])))
    return np.asarray(directions[singular < 1e-11].T)


class Cone:
    """The directions within the span of `room` (P, K) that make no row of `forms` (n, P) negative.

    `strict` marks the forms that some direction makes positive, and `interior` does so for all of them at
    once. `span` is a basis for the whole cone, and `lineality` for the part on which every form is 0.
    """

    def __init__(self, forms: Array, room: Array) -> None:
        projected = forms @ room
        lengths = np.linalg.norm(projected, axis=1)
        alive = lengths > 1e-10 * np.linalg.norm(forms, axis=1)
        self._forms = projected * (alive / np.where(alive, lengths, 1))[:, None]
        self._room = room
        self._binding = np.flatnonzero(alive)[:: max(1, int(alive.sum()) // 200)]

        self.strict = np.zeros(len(forms), dtype=bool)
        self._interior = np.zeros(room.shape[1])
        while (open_forms := alive & ~self.strict).any():
            direction = self._furthest(self._forms[open_forms].mean(axis=0))
            gained = open_forms & (self._forms @ direction > _ZERO)
            if not gained.any():
                break
            self.strict |= gained
            self._interior += direction
        self.interior = room @ self._interior
        self.span = room @ null_space(projected[alive & ~self.strict])
        self.lineality = room @ null_space(projected[alive])

    def _furthest(self, aim: Array) -> Array:
        """Return the direction that goes furthest along `aim`. Forms join the program as they are broken."""
        from scipy.optimize import linprog

        while True:
            rows = self._forms[self._binding]
            options = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
            result = linprog(-aim, A_ub=-rows, b_ub=np.zeros(len(rows)), bounds=(-1, 1), options=options)
            direction = np.zeros(len(aim)) if result.x is None else np.asarray(result.x)
            margins = self._forms @ direction
            margins[self._binding] = 0
            broken = np.flatnonzero(margins < -_ZERO / 10)
            if not len(broken):
                return direction
            self._binding = np.concatenate([self._binding, broken[np.argsort(margins[broken])[:200]]])

    def sign_of(self, form: Array) -> float:
        """Return 0 if `form` vanishes on the cone, its sign if that is the same throughout, and else NaN."""
        form = form / np.linalg.norm(form) if form.any() else form
        if np.linalg.norm(form @ self.span) < 1e-8:
            return 0.0
        aim = form @ self._room
        aim /= np.linalg.norm(aim)
        side = float(np.sign(aim @ self._interior))
        if side == 0 or np.linalg.norm(form @ self.lineality) > 1e-8:
            return np.nan
        return side if -side * aim @ self._furthest(-side * aim) < _ZERO else np.nan
