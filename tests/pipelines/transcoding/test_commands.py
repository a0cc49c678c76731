import json
from argparse import Namespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from rholink.hardware import get_backend
from rholink.pipelines import load_model
from rholink.pipelines.data.images import load_image_split
from rholink.pipelines.report.page import render_report
from rholink.pipelines.runs import Run
from rholink.pipelines.transcoding import commands, views
from rholink.pipelines.transcoding.scores import psnr
from rholink.pipelines.transcoding.settings import Recipe
from rholink.pipelines.transcoding.study import tour_transcoder
from rholink.quantum import InputError


def options(**given):
    defaults = {
        "data": None,
        "epsilon": 0.5,
        "seed": 0,
        "backend": "exact",
        "noise": None,
        "shots": None,
        "samples": None,
    }
    return Namespace(**defaults | given)


def report(result):
    plain_data = json.loads(json.dumps(result, allow_nan=False))
    return render_report("Transcoder", views.sections(plain_data), {})


@pytest.fixture(scope="module")
def tour():
    backend = get_backend("aer", noise="depolarizing:0.002", seed=0)
    return tour_transcoder(backend, samples=10, recipe=Recipe(epochs=3))


@pytest.fixture(scope="module")
def digits():
    return load_image_split(None, size=32, seed=0)[1]


def save(path, picture):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray((255 * picture[0]).astype(np.uint8)).save(path)


def test_a_short_tour_learns_the_digits_and_survives_noisy_circuits(tour, digits):
    _, result = tour
    mean_image = psnr(digits.pixels, digits.pixels.mean(axis=0, keepdims=True)).mean()
    assert result["test_accuracy"] > 0.85
    assert result["psnr"] > mean_image + 2
    circuits = result["circuits"]
    assert circuits["psnr"] > circuits["closed_form"]["psnr"] - 1
    assert circuits["outcome_rms_difference"] > circuits["outcome_rms_error"] > 0
    assert {f"transcoder-{name}.png" for name in ("received", "scores", "circuits", "learning")} < set(
        report(result)
    )


def test_evaluate_leaves_out_the_training_images_whatever_the_seed(tour, tmp_path):
    model, trained = tour
    result = commands.evaluate(model, options(seed=7), Run(tmp_path))
    assert (result["images"], result["psnr"]) == (1000, trained["psnr"])


def test_evaluate_on_a_backend_reports_that_backends_scores(tour, tmp_path):
    result = commands.evaluate(tour[0], options(backend="aer", shots=4, samples=5), Run(tmp_path))
    assert "4 shots" in result["origin"]
    assert result["psnr"] == result["circuits"]["psnr"] < result["circuits"]["closed_form"]["psnr"]
    assert views.summary(result).rows[-1][:3] == ["Circuits", 0.5, 5]


def test_predict_writes_each_picture_and_label(tour, digits, tmp_path):
    names = ["a.jpg", "a.jpg.png", "a.png"]
    for name, picture in zip(
        names, [digits.pixels[0], digits.pixels[100], 1 - digits.pixels[200]], strict=True
    ):
        save(tmp_path / "in" / name, picture)
    result = commands.predict(tour[0], options(input=tmp_path / "in"), Run(tmp_path / "out"))
    table = pd.read_csv(tmp_path / "out" / "predictions.csv", dtype=str)
    assert table["image"].tolist() == names
    assert table["prediction"].tolist() == result["labels"]
    received = np.asarray(Image.open(tmp_path / "out" / table["received"][1]))
    np.testing.assert_allclose(
        received / 255, tour[0].transmit(digits.pixels[[100]], 0.5).pictures[0, 0], atol=0.03
    )
    assert table["received"].is_unique
    assert result["notes"][-1].endswith("perhaps inverted: 'a.png'.")
    assert "transcoder-received.png" in report(result)


@pytest.mark.parametrize("folders", [("$\\bad{$", "<b>"), ("", "")])
def test_train_on_a_folder(digits, tmp_path, folders):
    for index in range(6):
        save(tmp_path / "in" / folders[index % 2] / f"{index}.png", digits.pixels[index])
    given = options(data=tmp_path / "in", latent_size=5, observables=1, epochs=1, epsilon=0.1)
    result = commands.train(given, Run(tmp_path))
    assert (result["images"], result["model"]["dimension"]) == (1, 3)
    assert (result["test_accuracy"] is None) == (not folders[0])
    assert b"<b>" not in report(result)["report.html"]
    for data in (None, tmp_path / "in"):
        again = commands.evaluate(load_model(tmp_path), options(data=data, epsilon=0.1), Run(tmp_path))
        assert again["psnr"] == result["psnr"]
    (tmp_path / "in").rename(tmp_path / "moved")
    with pytest.raises(InputError, match="Name the images"):
        commands.evaluate(load_model(tmp_path), options(), Run(tmp_path))
