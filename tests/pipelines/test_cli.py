import json
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rholink.pipelines import tour
from rholink.pipelines.cli import main
from rholink.pipelines.sensing import workflows
from rholink.pipelines.settings import DataSource

FIXTURES = Path(__file__).parent / "fixtures"
SENSING, TRANSCODER = (str(FIXTURES / f"{kind}-format-1") for kind in ("sensing", "transcoder"))


@pytest.fixture(autouse=True)
def table(tmp_path, monkeypatch):
    """Two classes far apart, in a new working folder."""
    monkeypatch.chdir(tmp_path)
    generator = np.random.default_rng(0)
    classes = np.arange(140) % 2
    frame = pd.DataFrame(generator.normal(size=(140, 3)) + 5 * classes[:, None], columns=["a", "b", "c"])
    frame.assign(label=np.array(["<i>", "=up"])[classes], session=np.arange(140) // 20).to_csv(
        "t.csv", index=False
    )


def test_help_and_mistakes_load_nothing_heavy():
    script = f"""
import sys
from rholink.pipelines.cli import main
assert main(["train", "sensing", "nowhere.csv"]) == main(["evaluate", "."]) == 2
assert main(["evaluate", {SENSING!r}, "--epsilon", "0.5"]) == main(["simulate", "--out", "."]) == 2
try:
    main(["search", "--help"])
finally:
    assert not {{"numpy", "torch", "qiskit", "matplotlib"}} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "--trials" in done.stdout


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        (["simulate", "no\nwhere.csv"], r"no\nwhere.csv does not exist"),
        (["simulate", ""], "the path is empty"),
        (["simulate", "t.csv", "--label", "pose"], "pose"),
        (["simulate", "t.csv", "--noise", "fake_fes"], "Did you mean fake_fez?"),
        (["train"], "rholink train --help"),
        (["train", "sensing", "--epoch", "3"], "Unknown arguments: --epoch"),
        (["train", "sensing", "--seed", "-1"], "whole number"),
        (["train", "sensing", "t.csv", "--out", "t.csv/inside"], "Not a directory"),
        (["evaluate", SENSING, "--shots", "10"], "--backend aer"),
        (["evaluate", SENSING, "--rescale", "0.1"], "--backend aer"),
        (["evaluate", TRANSCODER, "--copies", "many"], "or the word exact"),
        (["train", "transcoder", "--epsilon", "2"], "between 0 and 1"),
        (["train", "transcoder", "--copies", "3"], "at least 16"),
        (["train", "transcoder", "--from", TRANSCODER, "--size", "64"], "--size would change it"),
        (["train", "transcoder", "--from", SENSING], "is a sensing model"),
        (["compare", "transcoder", "--experiments", "all"], "copies, trends, ablations"),
        (["evaluate", SENSING, "--epsilon", "0.5"], "--epsilon does not apply to a sensing model"),
        (["evaluate", TRANSCODER, "--label=pose"], "--label does not apply to a transcoder model"),
        (["predict", "t.csv", "t.csv"], "no model in t.csv"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(argv, cause, capsys):
    assert main(argv) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert cause in err
    assert [path.name for path in Path().iterdir()] == ["t.csv"]


def test_train_evaluate_and_predict(capsys):
    columns = ["--features", ",".join("abc" * 50)]  # Too long for a file's name.
    assert main(["train", "sensing", "t.csv", "--qubits", "3", "--epochs", "40", "--json", *columns]) == 0
    run = Path("runs/train-sensing-001")
    printed = capsys.readouterr().out
    assert printed == (run / "results.json").read_text()
    results = json.loads(printed)
    assert results["test_accuracy"] > 0.9
    assert (results["seed"], results["backend"], results["settings"]["qubits"]) == (0, "exact", 3)
    assert results["versions"].keys() >= {"rholink", "qiskit", "torch"}
    assert sorted(results["figures"]) == sorted(path.name for path in run.glob("*.png"))

    assert (
        main(["evaluate", str(run), "--backend", "aer", "--noise", "depolarizing:0.01", "--json", "t.csv"])
        == 0
    )
    noisy = json.loads(capsys.readouterr().out)
    assert noisy["exact_accuracy"] == results["test_accuracy"]
    assert "depolarizing noise of 0.01" in noisy["origin"]

    assert main(["predict", str(run), "t.csv", "--out", "labels"]) == 0
    assert "=up" in capsys.readouterr().out
    assert set(pd.read_csv("labels/predictions.csv")["prediction"]) == {"<i>", "'=up"}
    assert "<i>" not in Path("labels/report.html").read_text("utf-8")


def test_an_interrupted_search_finds_its_folder_even_with_more_trials(monkeypatch, capsys):
    folders = []

    def search(source, settings, run, **_):
        folders.append(run.folder)
        run.write_bytes("study.journal", b"trials")
        raise KeyboardInterrupt

    monkeypatch.setattr(workflows, "run_search", search)
    for options in ([], ["--trials", "9"], ["--seed", "1"]):
        assert main(["search", "t.csv", *options]) == 130
    assert folders[0] == folders[1] != folders[2]
    assert capsys.readouterr().err.count("\n") == 3


def test_the_tour_resumes_and_leaves_a_report_and_two_models(monkeypatch, capsys):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    argv = ["simulate", "t.csv", "--noise", "depolarizing:0.001", "--shots", "500"]
    monkeypatch.setattr(tour, "AER_ROWS", 2)
    monkeypatch.setattr(tour, "IMAGES", 10)
    real = tour.tour_links
    monkeypatch.setattr(tour, "tour_links", interrupted)
    assert main(argv) == 130
    monkeypatch.setattr(tour, "tour_sensing", interrupted)
    monkeypatch.setattr(tour, "tour_links", real)
    shutil.copytree("runs/simulate-001", "changed")
    with monkeypatch.context() as patch:  # As if a folder of logs had changed: the search starts again.
        split = tour.read_split(DataSource(data=Path("t.csv")))
        patch.setattr(tour, "read_split", lambda _: replace(split, train=split.train.take(range(70))))
        assert main([*argv, "--out", "changed"]) == 130
    assert main(argv) == 0

    (run,) = Path("runs").iterdir()
    assert "500 shots" in " ".join(capsys.readouterr().out.split())
    results = json.loads((run / "results.json").read_text())
    wanted = [
        "sensing-circuit",
        "sensing-learning",
        "sensing-confusion",
        "transcoder-received",
        "noise-theory",
    ]
    assert {f"{name}.png" for name in wanted} <= set(results["figures"])
    assert (run / "report.html").read_text("utf-8").count("<img") == len(results["figures"])
    links = results["transcoder"]
    for where, gain in (("closed_form", "gain"), ("circuits", "circuits_gain")):
        paper, coded, entangled = (links[name][where]["psnr"] for name in ("paper", "coded", "entangled"))
        assert paper < coded < entangled
        assert [links["coded"][gain], links["entangled"][gain]] == pytest.approx(
            [coded - paper, entangled - coded], abs=1e-4
        )
    assert "Aer" in links["entangled"]["circuits"]["origin"] and "Aer" not in links["origin"]
    assert "assumed to be shared without noise" in (run / "report.html").read_text("utf-8")
    assert main(["evaluate", str(run)]) == 2
    assert str(run / "sensing") in capsys.readouterr().err
    assert main(["evaluate", str(run / "sensing"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["test_accuracy"] == results["sensing"]["test_accuracy"]
