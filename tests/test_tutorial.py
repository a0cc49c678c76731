"""The tutorial runs from top to bottom, and prints what it says that it prints."""

import re
import shlex

from rholink.pipelines.cli import main
from tests.ibm_stand_in import ibm  # noqa: F401
from tests.test_docs import TUTORIAL, blocks

NUMBER = r"\d+(?:\.\d+)?"


def assert_shown(shown, printed):
    """The words must match. Numbers may differ a little, since other processors round otherwise."""
    printed = " ".join(printed.split())
    for line in filter(lambda line: line not in ("", "…"), map(str.strip, shown.splitlines())):
        words = re.split(NUMBER, " ".join(line.split()))
        found = re.search(f"({NUMBER})".join(map(re.escape, words)), printed)
        assert found, f"{line!r} is not in {printed!r}"
        for said, got in zip(re.findall(NUMBER, line), found.groups(), strict=True):
            assert abs(float(said) - float(got)) <= 0.02 + 0.04 * float(said), (line, found[0])
        printed = printed[found.end() :]


def test_the_three_walks(ibm, tmp_path, monkeypatch, capsys):  # noqa: F811
    monkeypatch.chdir(tmp_path)
    names, printed = {}, ""
    for block in blocks(TUTORIAL, "python", "sh", "text"):
        if block.info == "text":
            assert_shown(block.content, printed)
            continue
        if block.info == "python":
            exec(block.content, names)
        for command in re.findall(r"^rholink (.*)", block.content, re.MULTILINE):
            assert main(shlex.split(command)) == 0, capsys.readouterr().err
        printed = capsys.readouterr().out
    assert len(ibm.jobs) == 1 and "Simulated" not in printed
