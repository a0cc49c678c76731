import shutil
import subprocess
import sys

import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score

from rholink.pipelines.cli import main

SMALL = ("--qubits", 3, "--epochs", 25)
SMALL_SEARCH = ("--qubits", "3:4", "--layers", "1:2", "--epochs", 9, "--workers", 1)


@pytest.fixture(scope="module")
def trained(rholink, table):
    return rholink("train", "sensing", table, *SMALL, "--test-sessions", "2,7")


@pytest.fixture(scope="module")
def searched(rholink, table, own_circuit):
    return rholink(
        "search", table, *SMALL_SEARCH, "--trials", 24, "--circuit", own_circuit, "--ansatz", "mps,qaoa"
    )


def test_train_reports_the_split_the_parameters_and_the_controls(trained):
    out, result = trained
    assert result["split"]["test_sessions"] == ["2", "7"] and result["test_accuracy"] > 0.9
    assert (result["circuit_parameters"], result["total_parameters"]) == (4, 4 + 15 + 12)
    tuned = {f"Tuned {name}" for name in ("SVM", "LDA", "extra trees", "boosting", "kNN")}
    assert {control["name"] for control in result["controls"]} == {*tuned, "DNN"}
    assert result["rival"] == result["controls"][0]["name"] in tuned
    assert "<b>" not in (out / "report.html").read_text()


def test_evaluate_finds_the_held_out_rows_with_or_without_the_table(rholink, trained, table):
    out, result = trained
    for data in ([], [table]):
        assert rholink("evaluate", out, *data)[1]["confusion"] == result["confusion"]


def test_evaluate_scores_all_of_another_table_and_counts_new_classes_as_wrong(
    rholink, trained, table, tmp_path
):
    frame = pd.read_csv(table).tail(30)
    frame.assign(label=["lie"] * 15 + list(frame["label"][15:])).to_csv(tmp_path / "new.csv", index=False)
    result = rholink("evaluate", trained[0], tmp_path / "new.csv")[1]
    assert (result["test_rows"], result["classes"][-1]) == (30, "lie")
    assert 0.4 < result["test_accuracy"] <= 0.5 and result["interval"] is None
    rows = pd.read_csv(rholink("predict", trained[0], tmp_path / "new.csv")[0] / "predictions.csv")
    assert result["recall"]["lie"] == 0 and set(rows["session"]) == {7}
    assert result["balanced_accuracy"] == pytest.approx(
        balanced_accuracy_score(rows["label"], rows["prediction"])
    )


def test_evaluate_on_aer_stands_beside_the_exact_score(rholink, trained):
    result = rholink("evaluate", trained[0], "--backend", "aer", "--noise", "depolarizing:1", "--samples", 6)[
        1
    ]
    assert result["test_rows"] == 6 and result["test_accuracy"] < result["exact_accuracy"]


def test_evaluate_says_when_the_data_has_changed_or_gone(rholink, table, tmp_path, capsys):
    copy = shutil.copy(table, tmp_path / "copy.csv")
    out, _ = rholink("train", "sensing", copy, "--qubits", 2, "--epochs", 1, "--head", "dnn")
    command = ["evaluate", str(out), "--out", str(tmp_path / "out")]
    pd.read_csv(copy).head(200).to_csv(copy, index=False)
    assert main(command) == 2 and "has changed" in capsys.readouterr().err
    copy.unlink()
    assert main(command) == 2 and "no longer there" in capsys.readouterr().err


def test_predict_matches_columns_by_name(rholink, trained, table, tmp_path):
    frame = pd.read_csv(table)
    frame[list("dcba")].to_csv(tmp_path / "rows.csv", index=False)
    out, result = rholink("predict", trained[0], tmp_path / "rows.csv")
    assert (frame["label"] == result["labels"]).mean() > 0.9
    assert "'=stand" in set(pd.read_csv(out / "predictions.csv")["prediction"])


def test_corrected_values_stand_beside_raw_ones(rholink, trained, table, capsys):
    options = ("--backend", "aer", "--noise", "readout:0.02,0.8", "--correct-readout", "--samples", 30)
    result = rholink("evaluate", trained[0], *options)[1]
    assert result["raw"]["test_accuracy"] < 0.8 < result["test_accuracy"]
    assert "before correction" in capsys.readouterr().out
    predictions = pd.read_csv(rholink("predict", trained[0], table, *options)[0] / "predictions.csv")
    assert (predictions["raw_prediction"] != predictions["prediction"]).any()


def test_predict_loads_no_library_of_training_or_drawing(trained, table, tmp_path):
    script = (
        "import gc, sys; from rholink.pipelines.cli import main; assert main() == 0 and gc.isenabled(); "
        "sys.exit(sorted({'sklearn', 'optuna', 'qiskit_aer', 'matplotlib'} & sys.modules.keys()) or None)"
    )
    subprocess.run(
        [sys.executable, "-c", script, "predict", trained[0], table, "--out", tmp_path], check=True
    )


def test_search_writes_its_trials_figures_and_circuits(searched):
    out, result = searched
    trials = pd.read_csv(out / "trials.csv")
    assert trials["number"].tolist() == list(range(24)) and set(trials["state"]) == {"complete", "pruned"}
    assert result["total_parameters"] <= result["controls"][-1]["total_parameters"] / 10
    assert len(list(out.glob("circuit-*.qasm"))) == len(result["search"]["winners"]) > 1
    figures = {path.stem.removeprefix("search-") for path in out.glob("search-*.png")}
    assert figures == {"curves", "parameters", "gates", "slices", "pairs", "importance"}


def test_any_trial_trains_again_by_number(rholink, searched):
    out, result = searched
    best = rholink("train", "sensing", "--search", out)[1]
    assert best["members"][0]["losses"] == result["members"][0]["losses"]
    own = next(trial for trial in result["search"]["trials"] if trial["ansatz"] == "own")
    again = rholink("train", "sensing", "--search", out, "--trial", own["number"])[1]
    assert again["total_parameters"] == own["total_parameters"]


def test_compare_holds_the_winner_against_every_model(rholink, searched):
    options = ("--sizes", "12,120", "--seeds", 2, "--epochs", 3, "--workers", 1)
    result = rholink("compare", "sensing", "--search", searched[0], *options)[1]
    models = {model["name"]: model for model in result["comparison"]["models"]}
    assert len(models) == 12 and all(model["train_rows"] == [12, 120] for model in models.values())
    assert models["Baseline QNN"]["circuit_parameters"] == 18
    assert "paired over 3 test sessions and 2 seeds" in result["verdict"]
    qnn, tanh = models["Searched QNN"], models["tanh for circuit"]
    assert qnn["total_parameters"] - tanh["total_parameters"] == qnn["circuit_parameters"]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("train sensing --trial 3", "--search"),
        ("train sensing --ansatz ring", "Unknown ansatz"),
        ("train sensing --learning-rate 1e30 --qubits 2", "diverged"),
        ("train sensing --noise fake_fes", "Did you mean fake_fez?"),
        ("train sensing --shots 0", "number of shots"),
        ("train sensing --noise depolarizing:0.01 --embedding iqp --qubits 9 --epochs 1000000", "hours"),
        ("search --workers 1 --max-step-seconds 1", "add --noise"),
        ("search --workers 1 --qubits 9:5", "backwards"),
        ("search --workers 1 --ansatz own", "--circuit"),
        ("search --workers 1 --fraction 30", "fraction"),
        ("search --workers 1 --device fake_moon", "Unknown device"),
        ("search --workers 1 --storage sqlite:///study.db", "PostgreSQL"),
        ("compare sensing --workers 1 --sizes 5000", "all training rows"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(table, tmp_path, capsys, words, cause):
    assert main([*words.split(), "--out", str(tmp_path / "out"), str(table)]) == 2
    assert cause in capsys.readouterr().err.splitlines()[-1] and not (tmp_path / "out").exists()


def test_talon_sweeps_train_and_predict_and_leave_no_address(rholink, tmp_path):
    sender = ("--sender", "02:00:00:00:00:01")
    for label, loud, blocked in [("left", 1, 3), ("right", 3, 1)]:
        (tmp_path / label).mkdir()
        for session in "123":
            lines = [
                f" [ {sweep} src: 02:00:00:00:00:0{device} sec: {sector} cdown: {4 - sector} dir: 0 "
                f"snr: {snr:.2f} dB (0x{int(16 * snr):04x})]"
                for sweep in range(60)
                for device in [1 + sweep // 30]
                for sector in range(5)
                for snr in [{loud: 15, blocked: 2}.get(sector, 8) + (sweep + int(session)) % 5 / 4]
                if sector != blocked or sweep % 3 == 0
            ]
            (tmp_path / label / f"{session}.txt").write_text(
                "\n".join(["Sector Sweep Dump: {", *lines, "}\n"])
            )
    out, result = rholink("train", "sensing", tmp_path, *SMALL, *sender)
    assert result["test_accuracy"] == rholink("evaluate", out, *sender)[1]["test_accuracy"] == 1
    assert not any(b"00:00:01" in path.read_bytes() for path in out.rglob("*") if path.is_file())
    assert set(rholink("predict", out, tmp_path / "right" / "3.txt", *sender)[1]["labels"]) == {"right"}
