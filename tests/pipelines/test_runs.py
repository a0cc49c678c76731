import csv
import math
import os
import subprocess
import sys
from dataclasses import dataclass, make_dataclass, replace
from pathlib import Path

import pandas as pd
import pytest

from rholink.pipelines.cli import main
from rholink.pipelines.cli.parser import COMMANDS
from rholink.pipelines.files import scratch_beside
from rholink.pipelines.runs import RESULTS, open_run
from rholink.quantum.errors import InputError


@pytest.fixture(autouse=True)
def _work_in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def finish(settings, **options):
    with open_run("search", settings, **options) as run:
        run.write_bytes(RESULTS, b"{}")
    return run.folder


def interrupt(settings, **options):
    with pytest.raises(KeyboardInterrupt), open_run("search", settings, **options) as run:
        run.write_bytes("study", b"trials")
        raise KeyboardInterrupt
    return run.folder


def test_each_finished_run_gets_a_new_folder_with_nothing_hidden_in_it():
    assert [finish({}), finish({})] == [Path("runs/search-001"), Path("runs/search-002")]
    assert [path.name for path in Path("runs/search-001").iterdir()] == [RESULTS]


def test_only_the_same_settings_and_data_resume():
    data = Path("table.csv")
    data.write_text("1")
    first = interrupt({"data": data, "seed": 0})
    assert finish({"data": data, "seed": 1}) != first
    data.write_text("2")
    assert finish({"data": data, "seed": 0}) != first
    data.write_text("1")
    assert finish({"data": data.resolve(), "seed": 0}) == first
    assert (first / "study").read_bytes() == b"trials"


def test_a_killed_run_resumes_but_a_live_one_is_not_shared():
    script = (
        "from rholink.pipelines.runs import *\nwith open_run('search', {}) as run: print(run.folder); input()"
    )
    command = [sys.executable, "-u", "-c", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as other:
        theirs = Path(other.stdout.readline().strip())
        assert finish({}) != theirs
        with pytest.raises(InputError, match="Another process"):
            finish({}, out=theirs)
        other.kill()
    assert finish({}) == theirs


def test_out_never_overwrites():
    Path("mine").mkdir()
    Path("mine/report.html").write_text("mine")
    finish({}, out=Path("done"))
    interrupt({"seed": 1}, out=Path("half"))
    before = sorted(Path().rglob("*"))
    causes = {
        "mine": "other files",
        "mine/report.html": "a file",
        "done": "finished",
        "half": "other settings",
    }
    for out, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            finish({}, out=Path(out))
    assert sorted(Path().rglob("*")) == before


@pytest.mark.parametrize("out", [None, Path("a/b/c"), Path("empty")])
def test_bad_input_leaves_things_as_they_were(out):
    Path("empty").mkdir()
    with pytest.raises(InputError, match="bad"), open_run("search", {}, out=out):
        raise InputError("bad")
    assert list(Path().rglob("*")) == [Path("empty")]


def test_a_failed_write_keeps_the_old_file(monkeypatch):
    def full_disk(_):
        raise OSError("No space left on device")

    with open_run("search", {}) as run:
        run.write_bytes("file", b"old")
        monkeypatch.setattr(os, "fsync", full_disk)
        with pytest.raises(OSError, match="No space"):
            run.write_bytes("file", b"new")
    assert (run.folder / "file").read_bytes() == b"old"
    assert not list(run.folder.glob("*.partial"))


def test_formulas_stay_text_and_numbers_stay_numbers():
    table = pd.DataFrame({"=name": ["=1+1", "-1", "@x", "-A1", "é"], "value": [-1.5, 2, 3, 4, 5]})
    with open_run("predict", {}) as run:
        run.write_csv("out.csv", table)
    rows = list(csv.reader((run.folder / "out.csv").read_text("utf-8").splitlines()))
    assert [row[0] for row in rows] == ["'=name", "'=1+1", "-1", "'@x", "'-A1", "é"]
    assert rows[1][1] == "-1.5"
    assert table.iloc[0, 0] == "=1+1"


def test_what_a_kill_left_half_written_neither_blocks_a_folder_nor_stays_in_it():
    out = Path("out")
    out.mkdir()
    scratch_beside(out / RESULTS).write_bytes(b"{")
    assert [path.name for path in finish({}, out=out).iterdir()] == [RESULTS]


def test_a_run_resumes_with_the_settings_that_it_began_with():
    @dataclass(frozen=True)
    class Grown:
        rate: float = 0.2
        sizes: tuple[int, ...] = (3,)
        added: bool = True

    first = make_dataclass("First", ["rate", "sizes"])(math.inf, (1, 2))
    with pytest.raises(KeyboardInterrupt), open_run("search", {}) as run:
        assert run.pinned("recipe", first) == first
        run.write_bytes("study", b"trials")
        raise KeyboardInterrupt
    with open_run("search", {"added": True}, defaults={"added": True}) as again:
        assert again.folder == run.folder
        assert again.pinned("recipe", Grown()) == Grown(math.inf, (1, 2))
        assert again.pinned("other", Grown()) == Grown()
    with open_run("search", {"seed": 1}) as other:
        assert other.pinned("recipe", Grown()) == Grown()


# The markers that release 492c880 wrote for these commands.
@pytest.mark.parametrize(
    ("words", "marker"),
    [
        ("search --qubits 2:4", "dadac89514c989400009b5bb79104a4013bc313f0779c13c99a85c9cf888b856"),
        ("compare sensing --sizes 8,16", "2f38183667f157a32c12627778356bdadde31302a0b85e4e67f06b0652d11b29"),
        (
            "compare transcoder --experiments copies --copies 64",
            "e7c50c7df8276edc0cb914eb45e4f387628e87417f0006ae79cae2872d5af4bd",
        ),
    ],
)
def test_a_run_of_format_1_is_taken_up(words, marker, monkeypatch):
    def press(args, run):
        folders.append(run.folder)
        raise KeyboardInterrupt

    command, folders = words.partition(" --")[0], []
    folder = Path("runs", f"{command.replace(' ', '-')}-001")
    (folder / "models").mkdir(parents=True)
    (folder / ".unfinished").write_text(marker)
    monkeypatch.setitem(COMMANDS, command, replace(COMMANDS[command], run=press))
    assert main([*words.split(), "--seed", "1", "--out", str(folder)]) == 2
    assert main(words.split()) == 130 and folders == [folder]


def test_a_marker_of_format_1_alone_holds_no_folder():
    Path("killed").mkdir()
    Path("killed/.unfinished").write_text("f" * 64)
    assert [path.name for path in finish({}, out=Path("killed")).iterdir()] == [RESULTS]
