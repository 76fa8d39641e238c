"""The commands, their options and their help."""

import re
from argparse import Namespace
from collections.abc import Sequence

from thetahat_cli.options import ByName, Parser, Version, assignments, families, level, whole
from thetahat_cli.wording import nearest

READER_FLAGS = ("sep", "decimal", "encoding", "skip", "names", "sheet")

_FILE = "CSV or other text, Excel, Parquet or Stata; - for standard input"
_MISSING = "refuse rows with an empty cell (default), or drop them"
_PLOT = "also save a figure, as .png, .svg or .pdf"
_COVARIANCES = ("hessian", "opg", "expected", "sandwich", "murphy-topel", "naive", "bootstrap")

_OVERVIEW = """\
Maximum likelihood and pseudo maximum likelihood, with no start values.

commands:
  fit            fit a model to the data in a file
  distributions  fit every suitable distribution to one column, and rank them
  study          simulate from a model, and see how estimators behave
  example        run a worked problem, or list them"""

_FIRST_STEPS = """\
examples:
  thetahat example signal-plus-noise
  thetahat fit counts.csv 'x ~ Truncated(Poisson(lam), low=1)'
  thetahat fit --help

exit status:
  0 for a converged fit, 1 for any other status, 2 for a wrong call, model or file"""

_FIT_EXAMPLES = """\
model text:
  y ~ Normal(a + b*x, s)     a name that is no column is a parameter
  eta = linear(x + C(g))     a shorthand; here, a regression formula
  loglik += EXPRESSION       a hand-written term for each row
  p := mean(x) / 10          a moment estimate, for later stages to use
  0 < w < 1                  a range, where no distribution implies it
  `Age (years)`              a column whose name has spaces or signs
  sex == "f"                 1 where a text column has that value, else 0
  Separate statements by ; or new lines, and put each stage in single quotes.

common distributions:
  Normal(m, s)        LogNormal(m, s)     Gamma(k, rate=r)    Weibull(k, s)
  StudentT(df, m, s)  Beta(a, b)          Exponential(rate=r) GEV(m, s, xi)
  Bernoulli(p)        Binomial(n, p)      Poisson(m)          Geometric(p)
  NegativeBinomial(mean=m, size=k)        ZeroInflated(D, p)  Truncated(D, low=1)
  Censored(D, right=event == 0)           Mixture([D1, D2], [w, 1 - w])

examples:
  thetahat fit trial.csv 'y ~ Bernoulli(logistic(linear(age + C(sex))))'
  thetahat fit times.xlsx 't ~ Weibull(k, s)' --intervals profile --report fit.html
  thetahat fit counts.csv 'p := sqrt((mean(x) - var(x)) / 10)' \\
                          'x ~ Sum(Poisson(theta), Binomial(10, p))'
  cat counts.csv | thetahat fit - 'x ~ Poisson(lam)' --json

exit status:
  0 for a converged fit, 1 for any other status, 2 for a wrong call, model or file"""

_DISTRIBUTIONS_EXAMPLES = """\
examples:
  thetahat distributions rainfall.csv
  thetahat distributions survival.csv time --right censored --plot ranking.png"""

_STUDY_EXAMPLES = """\
examples:
  thetahat study 'x ~ Gamma(k, rate=r)' --params k=2,r=1 --n 30
  thetahat study 'y ~ Poisson(exp(a + b*x))' --params a=0,b=0.5 --data design.csv
  thetahat study 'x ~ Normal(m, s)' --params m=0,s=1 --n 20 \\
      --estimator mle --estimator 'two steps=m := mean(x)' 'x ~ Normal(m, s)'"""


def parse(argv: Sequence[str]) -> Namespace:
    commands = {"fit": _fit, "distributions": _distributions, "study": _study, "example": _example}
    top = Parser("thetahat", usage="%(prog)s COMMAND ...", description=_OVERVIEW, epilog=_FIRST_STEPS)
    top.add_argument("--version", action=Version, nargs=0, help="show the version and exit")
    command, *rest = argv or ["--help"]
    if command == "help":
        command, *rest = *rest[:1], "--help"
    if command not in commands:
        top.parse_known_args([command])
        near = nearest(command, commands)
        top.error(f"Begin with one of the commands {', '.join(commands)}, not {command!r}.{near}")
    parser = commands[command]()
    parser.add_argument("--threads", type=whole(1), metavar="N", help="use at most N threads")
    # Subparsers would not allow an option between two stages.
    call, unknown = parser.parse_known_intermixed_args(rest, Namespace(command=command))
    if unknown:
        near = nearest(unknown[0].partition("=")[0], re.findall(r"--[\w-]+", parser.format_help()))
        parser.error(f"{unknown[0]!r} is not expected here.{near}")
    return call


def _fit() -> Parser:
    parser = Parser(
        "thetahat fit",
        usage="%(prog)s FILE MODEL [LATER_STAGE ...] [options]",
        description="Fit a model by maximum likelihood or, in stages, by pseudo maximum likelihood.",
        epilog=_FIT_EXAMPLES,
    )
    parser.add_argument("file", metavar="FILE", help=_FILE)
    _add_model(parser, "the model's text; further ones are later stages")

    add = parser.add_argument_group("fitting").add_argument
    add("--start", action=ByName, type=assignments, metavar="a=1,b=2", help="values to try as a start too")
    add("--fixed", action=ByName, type=assignments, metavar="a=1,b=2", help="values to hold parameters at")
    add("--weights", metavar="COLUMN", help="whole-number frequencies")
    add("--sampling-weights", metavar="COLUMN", help="survey weights; they imply the sandwich")
    add("--cluster", metavar="COLUMN", help="groups of dependent rows; they imply the sandwich")
    add("--cov", choices=_COVARIANCES, metavar="KIND", help=f"the covariance: {', '.join(_COVARIANCES)}")
    add("--penalty", choices=["firth"], help="Firth's bias reduction, which is finite under separation")
    add("--plugin", metavar="FIT.json", help="plug in a fit to an independent sample, as --json wrote it")
    add("--missing", choices=["raise", "drop"], help=_MISSING)
    add("--seed", type=whole(0), metavar="N", help="for random starts and the bootstrap (default 0)")

    add = parser.add_argument_group("results").add_argument
    add("--intervals", choices=["wald", "profile", "bootstrap"], help="the kind of interval (default wald)")
    add("--level", type=level, metavar="P", help="the intervals' confidence level (default 0.95)")
    add("--reps", type=whole(1), metavar="N", help="replicates for --intervals bootstrap (default 1000)")
    add("--json", action="store_true", help="print JSON in place of the summary")
    add("--plot", metavar="OUT.png", help=_PLOT)
    add("--report", metavar="OUT.html", help="also write one self-contained page, with plots")
    _add_reader(parser)
    return parser


def _distributions() -> Parser:
    parser = Parser(
        "thetahat distributions",
        usage="%(prog)s FILE [COLUMN] [options]",
        description="Fit every suitable distribution to one column, and rank them.",
        epilog=_DISTRIBUTIONS_EXAMPLES,
    )
    add = parser.add_argument
    add("file", metavar="FILE", help=_FILE)
    add("column", metavar="COLUMN", nargs="?", help="needed if the file has several")
    add("--right", metavar="COLUMN", help="1 in the rows whose true value is at least the recorded one")
    add("--left", metavar="COLUMN", help="1 in the rows whose true value is at most the recorded one")
    add("--weights", metavar="COLUMN", help="whole-number frequencies")
    add(
        "--families", type=families, metavar="A,B", help="counts, continuous, or a list such as Gamma,Weibull"
    )
    add("--reps", type=whole(0), metavar="N", help="samples behind each p-value (default 199); 0 for none")
    add("--missing", choices=["raise", "drop"], help=_MISSING)
    add("--seed", type=whole(0), metavar="N", help="for those samples (default 0)")
    _add_outputs(parser)
    _add_reader(parser)
    return parser


def _study() -> Parser:
    parser = Parser(
        "thetahat study",
        usage="%(prog)s MODEL --params a=1,b=2 (--n N | --data FILE) [options]",
        description="Simulate samples from a model, and measure estimators' bias, spread and coverage.",
        epilog=_STUDY_EXAMPLES,
    )
    _add_model(parser, "the model to draw from")
    add = parser.add_argument
    add("--params", action=ByName, type=assignments, required=True, metavar="a=1,b=2", help="the true values")
    add("--n", type=whole(1), metavar="N", help="the size of each sample")
    add("--data", dest="file", metavar="FILE", help="the covariates, with a row for each observation")
    add("--reps", type=whole(1), metavar="N", help="the number of samples (default 1000)")
    add(
        "--estimator",
        action="append",
        nargs="+",
        metavar=("NAME=MODEL", "LATER_STAGE"),
        help="an estimator to study, in place of the MLE; repeat it for more, with `mle` for the MLE",
    )
    add("--level", type=level, metavar="P", help="of the intervals whose coverage is counted (default 0.95)")
    add("--seed", type=whole(0), metavar="N", help="settles every result (default: a new one, printed)")
    _add_outputs(parser)
    _add_reader(parser)
    return parser


def _example() -> Parser:
    parser = Parser(
        "thetahat example",
        usage="%(prog)s [NAME] [options]",
        description="Run a worked problem.",
    )
    add = parser.add_argument
    add("name", metavar="NAME", nargs="?", help="leave it out for the list")
    add("--reps", type=whole(1), metavar="N", help="the number of replicates in a study")
    add("--plot", metavar="FOLDER", help="save the example's figures there, as PNG files")
    return parser


def _add_model(parser: Parser, meaning: str) -> None:
    parser.add_argument("stages", metavar="MODEL", nargs="*", default=[], help=meaning)
    parser.add_argument(
        "--model-file", metavar="PATH", help="read the model from a file; a line of --- ends each stage"
    )


def _add_outputs(parser: Parser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
    parser.add_argument("--plot", metavar="OUT.png", help=_PLOT)


def _add_reader(parser: Parser) -> None:
    add = parser.add_argument_group("reading the file (needed only where it is ambiguous)").add_argument
    add("--sep", metavar="CHAR", help="the character between cells, or tab or space")
    add("--decimal", metavar="MARK", help="the decimal mark: . or ,")
    add("--encoding", metavar="CODEC", help="such as utf-8, utf-16 or cp1252")
    add("--skip", type=whole(0), metavar="N", help="the number of lines above the header")
    add("--names", metavar="A,B", help="the columns of a file that has no header")
    add("--sheet", help="a sheet's name, or else its position from 0")
