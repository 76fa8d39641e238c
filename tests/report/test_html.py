import os
from base64 import b64decode
from html.parser import HTMLParser
from pathlib import Path

import pytest


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name in ("src", "href")]

    def handle_data(self, data):
        if self.lasttag not in ("style", "title"):
            self.texts += data.split()


@pytest.fixture(scope="module")
def bare(fit):
    """A fit with no plots, whose report is quick."""
    return fit("m := mean(x)", [1.0, 2.0, 4.0])


def test_the_page_is_self_contained_and_keeps_names_as_text(hostile, tmp_path):
    hostile.report(tmp_path / "out.html")
    page = Page((tmp_path / "out.html").read_text(encoding="utf-8"))
    assert not {"script", "b"} & set(page.tags)
    assert "g[T.<script>alert(1)</script>]" in page.texts
    assert all(link.startswith("data:") for link in page.links)
    images = [b64decode(link.partition(",")[2]) for link in page.links if "png" in link[:15]]
    assert [image[:4] for image in images] == [b"\x89PNG"] * 3
    assert page.texts[:3] == ["Fit", "report", "Converged:"]
    assert "thetahat" in page.texts


@pytest.mark.parametrize("name", ["regression", "staged", "separated", "peaks", "opaque", "hostile"])
def test_the_notebook_says_exactly_what_the_terminal_does(name, request):
    fitted = request.getfixturevalue(name)
    assert Page(fitted._repr_html_()).texts == [word for word in str(fitted).split() if "---" not in word]


def test_a_plot_that_cannot_be_drawn_is_named_with_its_reason(opaque, tmp_path):
    opaque.report(tmp_path / "out.html")
    page = Page((tmp_path / "out.html").read_text(encoding="utf-8"))
    assert "The fit against the data Not drawn. This model has no `~` statement" in " ".join(page.texts)
    assert page.tags.count("img") == 1


def test_a_failed_write_leaves_the_old_file_and_nothing_else(bare, tmp_path, monkeypatch):
    target = tmp_path / "out.html"
    target.write_text("old")

    def fill_the_disk(path, text, encoding):
        path.write_bytes(text[:100].encode(encoding))
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_text", fill_the_disk)
    with pytest.raises(OSError, match=r"No space.*out\.html"):
        bare.report(target)
    assert (list(tmp_path.iterdir()), target.read_text()) == ([target], "old")


def test_a_bad_path_is_named(bare, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"out\.html"):
        bare.report(tmp_path / "absent" / "out.html")


@pytest.mark.skipif(os.name != "posix", reason="needs modes and links")
def test_permissions_and_links_behave_as_for_a_plain_write(bare, tmp_path):
    plain, page, link = (tmp_path / name for name in ("plain", "page", "link"))
    plain.write_text("")
    bare.report(page)
    assert page.stat().st_mode == plain.stat().st_mode
    plain.chmod(0o600)
    link.symlink_to(plain)
    bare.report(link)
    assert (link.is_symlink(), plain.stat().st_mode & 0o777, plain.read_bytes()) == (
        True,
        0o600,
        page.read_bytes(),
    )
