"""The manual's examples run, its commands parse, and its links lead somewhere."""

import re
import shlex
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

from rholink.pipelines.cli.parser import parse
from tests.ibm_stand_in.blockade import sitecustomize as blockade

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
TUTORIAL = ROOT / "docs/tutorial.md"  # test_tutorial.py runs its commands too.
SHELLS = ("sh", "bash", "shell")


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def inline(page):
    return [child for token in tokens(page) for child in token.children or ()]


def blocks(page, *languages):
    return [token for token in tokens(page) if token.type == "fence" and token.info in languages]


def commands(page, program, *, spans=False):
    """The arguments of each call in the page's shell blocks and, with `spans`, in its running text."""
    lines = [
        line for block in blocks(page, *SHELLS) for line in block.content.replace("\\\n", "").split("\n")
    ]
    lines += [each.content for each in inline(page) if spans and each.type == "code_inline"]
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith(f"{program} ")]


def anchors(page):
    """As GitHub makes them from headings."""
    found = tokens(page)
    headings = [found[place + 1].content for place, token in enumerate(found) if token.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def each_page(having=bool):
    return pytest.mark.parametrize("page", list(filter(having, PAGES)), ids=lambda page: page.name)


@each_page(having=lambda page: page != TUTORIAL and blocks(page, "python"))
def test_python_examples_run(page, tmp_path, monkeypatch):
    """A page's blocks run in turn, as one script with no network, no account and an empty home."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("QISKIT_IBM_TOKEN", "RHOLINK_LEDGER", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    blockade.block(monkeypatch.setattr)
    names = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        # The blank lines make a traceback point at the page's own line.
        exec(compile("\n" * (block.map[0] + 1) + block.content, page, "exec"), names)


@each_page(having=lambda page: commands(page, "rholink"))
def test_commands_parse(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("twin").mkdir()
    Path("twin/fitted-device.json").touch()  # What the page's first command writes.
    for arguments in commands(page, "rholink"):
        with monkeypatch.context() as patch:
            patch.setattr(Path, "exists", lambda _: True)  # The reader's own files.
            assert arguments[0] in parse(arguments).command


@each_page()
def test_make_targets_and_scripts_exist(page):
    makefile = (ROOT / "Makefile").read_text("utf-8")
    targets = re.findall(r"^([\w-]+):(?!=)", makefile, re.MULTILINE)
    for arguments in commands(page, "make", spans=True):
        for argument in arguments:
            name, assigned, _ = argument.partition("=")
            assert re.search(rf"\b{name}\b", makefile) if assigned else name in targets, argument
    for first, *rest in commands(page, "python", spans=True):
        script = ROOT / (rest[0].replace(".", "/") if first == "-m" else first)
        assert script.exists() or script.with_suffix(".py").exists(), script


@each_page()
def test_links_resolve(page):
    addresses = [each.attrs.get("href") or each.attrs.get("src") for each in inline(page)]
    for link in map(urlsplit, filter(None, addresses)):
        if not link.scheme:
            target = page.parent / unquote(link.path) if link.path else page
            assert target.exists(), link.path
            assert not link.fragment or unquote(link.fragment) in anchors(target), link.geturl()


def test_the_readme_lists_every_page():
    listed = {ROOT / each.attrs["href"] for each in inline(PAGES[0]) if each.type == "link_open"}
    assert set(PAGES[1:]) <= listed
