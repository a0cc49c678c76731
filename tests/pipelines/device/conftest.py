import json
from pathlib import Path

import pytest

from rholink.pipelines.cli import main
from tests.hardware.ibm.programs import SMALL
from tests.ibm_stand_in import stand_in


@pytest.fixture
def ibm(tmp_path, monkeypatch):
    """The stand-in with small devices, and a working folder that is also the home folder."""
    monkeypatch.chdir(tmp_path)
    with stand_in(tmp_path, devices=dict(SMALL)) as server:
        yield server


@pytest.fixture
def rholink(ibm, capsys):
    """Runs a command with --json. Returns its result, or the last line of a command that must fail."""

    def run(*words, status=0):
        code = main([*map(str, words), "--json"])
        out, err = capsys.readouterr()
        run.output += err + out
        assert code == status, err
        return json.loads(out) if status == 0 else err.splitlines()[-1]

    run.output = ""
    return run


@pytest.fixture
def sensing():
    return Path(__file__).parents[1] / "fixtures/sensing-format-1"


@pytest.fixture
def transcoder():
    return Path(__file__).parents[1] / "fixtures/transcoder-format-1"


@pytest.fixture
def interrupt(ibm, rholink, monkeypatch):
    """Runs a command, and presses Ctrl-C once its job is in the queue."""

    def press(*_):
        raise KeyboardInterrupt

    def run(*words):
        with monkeypatch.context() as patch:
            patch.setattr("rholink.hardware.ibm.tracker.Tracker._news", press)
            ibm.hold = True
            line = rholink(*words, status=130)
        ibm.hold = False
        return line

    return run
