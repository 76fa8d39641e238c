"""The summary as HTML: a fragment for notebooks, and a page that holds its own plots."""

import platform
from base64 import b64encode
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from secrets import token_hex

from jinja2 import Environment, PackageLoader, StrictUndefined

from thetahat.errors import DataError, ModelError
from thetahat.inference.result import Result
from thetahat.report.description import describe
from thetahat.report.tables import Intervals, printable
from thetahat.report.wording import in_words

_TITLES = {
    "separation": "Separation",
    "fit": "The fit against the data",
    "residuals": "Residuals",
    "likelihood": "Likelihood",
}
_PACKAGES = "thetahat", "numpy", "scipy", "llvmlite", "matplotlib"
_PIXELS_PER_INCH = 100  # on the page; the images have more, for dense screens


@dataclass(frozen=True)
class _Plot:
    title: str
    image: str = ""
    width: int = 0
    refusal: str = ""


@cache
def _templates() -> Environment:
    loader = PackageLoader("thetahat.report")
    return Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)


def fragment(result: Result) -> str:
    return _templates().get_template("summary.html").render(said=in_words(describe(result)))


def write_report(result: Result, path: str | PathLike[str], intervals: Intervals | None = None) -> None:
    """Write the page to `path`, which keeps its old content unless all goes well."""
    page = (
        _templates()
        .get_template("page.html")
        .render(
            said=in_words(describe(result, intervals)),
            plots=list(_plots(result)),
            versions=[
                *(f"{name} {version(name)}" for name in _PACKAGES),
                f"Python {platform.python_version()}",
            ],
        )
    )
    _replace(Path(path), page)


def _replace(path: Path, text: str) -> None:
    if path.exists() and not path.is_file():  # a pipe or a device must be written to, not replaced
        path.write_text(text, encoding="utf-8")
        return
    target = path.resolve()
    draft = target.with_name(f".thetahat-{token_hex(8)}.tmp")  # unlike tempfile's, it follows the umask
    try:
        draft.write_text(text, encoding="utf-8")
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def _plots(result: Result) -> Iterator[_Plot]:
    from thetahat.report.plots.canvas import png
    from thetahat.report.plots.fits import plot_fit
    from thetahat.report.plots.likelihood import is_cheap
    from thetahat.report.plots.separation import separations

    for kind, title in _TITLES.items():
        if kind == "separation" and not separations(result):
            continue
        if kind == "likelihood" and not is_cheap(result):
            yield _Plot(title, refusal='Profiles of this fit would be slow. Ask for fit.plot("likelihood").')
            continue
        try:
            drawn = plot_fit(result, kind)
        except (ModelError, DataError) as refusal:
            yield _Plot(title, refusal=printable(str(refusal)))
        else:
            yield _Plot(title, b64encode(png(drawn)).decode(), round(drawn.get_figwidth() * _PIXELS_PER_INCH))
