"""Figures in the house style. They never pass through pyplot, so they need no display and leave no state."""

from io import BytesIO

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from thetahat.report.tables import printable

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, RED = PALETTE[:2]
INK, GREY, LIGHT = "#24292F", "#6E7781", "#C9D1D9"

_PANEL_INCHES = 4.2, 3.3
_LONE_INCHES = 6.4, 4.0


class _ShownFigure(Figure):
    """Notebooks only learn to show a plain `Figure` once pyplot has been used."""

    def _repr_png_(self) -> bytes:
        return png(self, dpi=110)


def figure(rows: int = 1, columns: int = 1) -> tuple[Figure, list[Axes]]:
    """Return a figure and its axes, row by row."""
    size = _LONE_INCHES if rows == columns == 1 else (_PANEL_INCHES[0] * columns, _PANEL_INCHES[1] * rows)
    made = _ShownFigure(figsize=size, layout="constrained", facecolor="white")
    panels = [made.add_subplot(rows, columns, place + 1) for place in range(rows * columns)]
    for axes in panels:
        axes.set_prop_cycle(color=PALETTE)
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(GREY)
        axes.locator_params(nbins=7)
        axes.tick_params(color=GREY, labelcolor=INK, labelsize=9)
    return made, panels


def in_pairs(count: int) -> tuple[Figure, list[Axes]]:
    """Return a figure with `count` axes, two to a row."""
    made, panels = figure(-(-count // 2), min(count, 2))
    for spare in panels[count:]:
        spare.remove()
    return made, panels[:count]


def literal(text: object) -> str:
    """Return a user's text in the form that Matplotlib draws as it stands."""
    escaped = printable(str(text)).replace("$", r"\$")
    # Legends skip a label that starts with an underscore.
    return "\N{ZERO WIDTH SPACE}" + escaped if escaped.startswith("_") else escaped


def png(drawn: Figure, dpi: int = 144) -> bytes:
    buffer = BytesIO()
    drawn.savefig(buffer, format="png", dpi=dpi, metadata={"Software": None})
    return buffer.getvalue()
