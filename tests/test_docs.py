"""Every Python block of the README and the manual runs: in order, with one namespace for each page."""

import inspect
import re
import warnings
from pathlib import Path

import numpy as np
import pytest

import thetahat as th

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", th.FitWarning)
        for number, block in enumerate(blocks(page), start=1):
            exec(compile(block, f"{page.name}, block {number}", "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([\w./-]+\.(?:md|png))", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_has_every_public_name():
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    members = [f"fit.{name}" for name in dir(th.Fit) if not name.startswith("_")]
    names = [*(f"th.{name}" for name in [*th.__all__, "math"]), *members]
    assert [name for name in names if not re.search(rf"`{re.escape(name)}\b", page)] == []
    assert [name for name in inspect.signature(th.fit).parameters if f"| `{name}` |" not in page] == []


def test_the_navigation_has_every_page():
    listed = re.findall(r"[\w-]+\.md", (ROOT / "mkdocs.yml").read_text(encoding="utf-8"))
    assert sorted(listed) == sorted(page.name for page in PAGES[1:])


def test_the_translated_regressions_are_valid_models():
    page = (ROOT / "docs" / "from-r-and-statsmodels.md").read_text(encoding="utf-8")
    models = re.findall(r"`([^`]+)` \|$", page.split("\n## ")[1], re.MULTILINE)
    assert len(models) > 10
    rng = np.random.default_rng(1)
    x, z, t = rng.gamma(2, size=(3, 200))
    covariates = {"x": x, "z": z, "g": ["a", "b"] * 100, "t": t, "n": 5, "event": x < 4}
    counts = rng.negative_binomial(1, 0.3, 200)
    outcomes = {"Bernoulli": counts % 2, "Ordered": counts % 3, "Categorical": counts % 3, "Gamma": t}
    for model in models:
        y = next((y for law, y in outcomes.items() if law in model), counts)
        data = covariates | {"y": y + 20 * x / (1 + x) * ("Normal" in model)}
        assert th.fit(model, data | {"k": counts % 6} if "k ~" in model else data).status == "converged", (
            model
        )


def test_the_readme_shows_what_its_example_prints(capsys):
    exec(blocks(PAGES[0])[0], {})
    assert capsys.readouterr().out in PAGES[0].read_text(encoding="utf-8")
