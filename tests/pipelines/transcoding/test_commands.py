import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from rholink.hardware import get_backend
from rholink.pipelines import load_model
from rholink.pipelines.cli import main
from rholink.pipelines.data.images import builtin_digits
from rholink.pipelines.records import from_data, to_data
from rholink.pipelines.settings import EvaluationSettings
from rholink.pipelines.transcoding import compare
from rholink.pipelines.transcoding.results import ScoredLink
from rholink.pipelines.transcoding.study import evaluate_transcoder

MNIST = Path(__file__).parents[4] / "shared" / "data" / "mnist"
OLD = Path(__file__).parents[1] / "fixtures" / "transcoder-format-1"


def save(path, picture):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray((255 * np.moveaxis(picture, 0, -1).squeeze()).astype(np.uint8)).save(path)


def test_the_built_in_model_is_small_and_scores_offline_on_unseen_digits(run):
    result = run("evaluate", "digits", "--epsilon", 0.9)
    assert (result["images"], result["copies"], result["model"]["dimension"]) == (1000, 4096, 8)
    assert result["psnr"] > 19 and result["test_accuracy"] > 0.97
    assert result["capacity_bits"] == pytest.approx(176, abs=1)
    assert sum(weight.nbytes for weight in load_model("digits").network.parameters()) < 4e6


@pytest.mark.skipif(not MNIST.exists(), reason="MNIST is not in ../shared/data")
def test_the_built_in_model_on_mnists_test_images(run):
    result = run("evaluate", "digits", MNIST, "--epsilon", 0.9, "--copies", 4096, "--samples", 2000)
    assert result["psnr"] > 19 and result["test_accuracy"] > 0.97


def test_aer_gives_the_closed_forms_psnr(run):
    result = run("evaluate", "digits", "--backend", "aer", "--samples", 30)
    circuits = result["circuits"]
    assert "Aer" in result["origin"]
    assert result["psnr"] == circuits["psnr"] == pytest.approx(circuits["closed_form"]["psnr"], abs=0.3)
    assert circuits["outcome_rms_difference"] == pytest.approx(circuits["outcome_rms_error"], rel=0.1)


def test_shots_count_for_each_setting(run):
    result = run("evaluate", OLD, "--backend", "aer", "--shots", 5, "--samples", 4, *digits_file())
    assert result["copies"] == 5 * result["model"]["observables"]


def test_a_result_from_circuits_is_read_back_whole():
    images, settings = builtin_digits(size=32).sample(2, 0), EvaluationSettings(use="input")
    result = evaluate_transcoder(load_model("digits"), images, settings, get_backend("aer", shots=8))
    assert from_data(ScoredLink, json.loads(json.dumps(to_data(result)))) == result


def digits_file():
    np.savez("few.npz", images=np.random.default_rng(0).random((8, 16, 16)) ** 4)
    return ["few.npz"]


def test_fine_tuning_under_a_devices_noise_raises_the_psnr_there(run, digits):
    np.savez("digits.npz", images=digits.pixels, labels=digits.labels)
    run(
        "train",
        "transcoder",
        "digits.npz",
        "--latent-size",
        9,
        "--observables",
        4,
        "--copies",
        "exact",
        "--epochs",
        10,
        "--out",
        "a",
    )
    result = run(
        "train", "transcoder", "digits.npz", "--from", "a", "--noise", "fake_fez", "--epochs", 4, "--out", "b"
    )
    assert result["circuits"]["psnr"] > result["circuits"]["before"]["psnr"]
    assert result["model"]["trained_noise"] == "fake_fez"
    assert torch.equal(*(load_model(name).network.receiver.observables.coordinates for name in "ab"))
    assert not Path("b/checkpoint.pt").exists()


def test_predict_writes_each_picture_and_label(run, digits):
    names = ["a.jpg", "a.jpg.png", "a.png"]
    pictures = [digits.pixels[0], digits.pixels[100], 1 - digits.pixels[200]]
    for name, picture in zip(names, pictures, strict=True):
        save(Path("in") / name, picture)
    result = run("predict", "digits", "in", "--copies", "exact", "--out", "out")
    table = pd.read_csv("out/predictions.csv", dtype=str)
    assert table["image"].tolist() == names
    assert table["prediction"].tolist() == result["labels"]
    assert result["labels"] == digits.labels[[0, 100, 200]].tolist()
    received = np.asarray(Image.open(Path("out") / table["received"][1])) / 255
    assert np.square(received - digits.pixels[100, 0]).mean() < 0.005
    assert table["received"].is_unique
    assert table["sent"].notna().tolist() == [False, False, True]
    sent = np.asarray(Image.open(Path("out") / table["sent"][2])) / 255
    np.testing.assert_allclose(sent, digits.pixels[200, 0], atol=0.005)
    as_given = run("predict", "digits", "in", "--no-framing")
    assert (as_given["reframed"], as_given["unfamiliar"]) == (0, ["a.png"])


@pytest.mark.parametrize(
    ("folders", "options"),
    [
        (("$\\bad{$", "<b>"), ["--task", "classify", "--paper"]),
        (("", ""), ["--states", 2, "--copies", 9, "--size", 64]),
    ],
)
def test_train_on_a_folder(run, digits, capsys, folders, options):
    for index in range(6):
        save(Path("in", folders[index % 2], f"{index}.png"), digits.pixels[index] * [[[1]], [[0.5]], [[0]]])
    shape = ["--latent-size", 5, "--width", 8, "--epochs", 1]
    result = run("train", "transcoder", "in", *shape, *options, "--epsilon", 0.1, "--out", "out")
    assert (result["images"], result["model"]["dimension"], result["model"]["channels"]) == (1, 3, 3)
    assert (result["test_accuracy"] is None) == (result["psnr"] is not None) == (not folders[0])
    assert "<b>" not in Path("out/report.html").read_text("utf-8")
    for data in ([], ["in"]):
        again = run("evaluate", "out", *data, "--epsilon", 0.1)
        assert (again["psnr"], again["test_accuracy"]) == (result["psnr"], result["test_accuracy"])
    assert len(run("predict", "out", "in")["figures"]) == 1
    Path("in").rename("moved")
    assert main(["evaluate", "out"]) == 2
    assert "Name the images" in capsys.readouterr().err


def test_a_comparison_gives_every_method_the_same_copies_and_resumes(run, digits, monkeypatch):
    few = digits.sample(30, 0)
    parts = {"train": np.arange(24), "test": np.arange(22, 30)}
    np.savez(
        "few.npz",
        **{
            f"{name}_{side}": values[part]
            for name, values in (("x", few.pixels), ("y", few.labels))
            for side, part in parts.items()
        },
    )
    monkeypatch.setattr(compare, "DIMENSIONS", (2, 8))
    monkeypatch.setattr(compare, "RICHER", (8,))
    monkeypatch.setattr(compare, "CODED_COPY_FACTORS", (1 / 4, 1))
    monkeypatch.setattr(compare, "OBSERVABLES", (1, 32))
    argv = [
        "compare",
        "transcoder",
        "few.npz",
        "--epochs",
        "1",
        "--workers",
        "1",
        "--seeds",
        "1",
        "--states",
        "4",
    ]
    with monkeypatch.context() as patch:
        patch.setattr(compare, "_qpie", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        assert main(argv) == 130
    monkeypatch.setattr(compare.Transcoder, "fit", None)
    result = run(*argv)
    priced = [result["models"][key]["points"] for key in ("spread", "published", "noisy", "qpie-corrected")]
    assert len({frozenset((row["epsilon"], row["copies"]) for row in rows) for rows in priced}) == 1
    assert all(row["psnr"] > 60 for row in priced[-1] if row["copies"] is None)
    assert len(result["claims"]) == 8
    assert (result["images"], result["left_out"]) == (6, 2)
    assert "as published" not in str(result)
    assert "no better than the mean training image" in next(Path("runs").glob("*/report.html")).read_text()
    for name, keys in result["series"].items():
        tasks = {result["models"][key]["model"]["task"] for key in keys}
        assert tasks == {"classify" if "classify" in name else "reconstruct"}
    assert "trained at 4,096 copies, from 1×" in result["prices"][0]
    assert "trained at 32,768 copies, from 8×" in result["prices"][1]
    assert [len(each["by_epsilon"]) for each in result["claims"]] == [6, 6, 5, 5, 5, 6, 6, 6]
    for key, (capacity, limit) in {"": (176, 126), "-entangled": (788, 651)}.items():
        for method in ("digital", "pca", "limit"):
            point = result["models"][method + key]["points"][1]
            assert (point["capacity_bits"], point["usable_bits"]) == pytest.approx((capacity, limit), abs=1)
            assert point["pooled_psnr"] <= point["psnr"]
    assert {"codes.png", "copies.png", "trend-dimension.png", "ablations.png", "bloch.png"} <= set(
        result["figures"]
    )
