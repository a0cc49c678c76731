from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from benchmarks.handwriting import STYLES, save_as_a_phone_does
from rholink.pipelines import Architecture, Recipe, Transcoder, load_model
from rholink.pipelines.data.images import as_images, read, squares
from rholink.pipelines.data.images.framing import Framing
from rholink.pipelines.settings import EvaluationSettings
from rholink.pipelines.storage import BUILTIN_MODELS, read_model
from rholink.pipelines.transcoding.own_images import read_for

COFFEE = Path(str(files("skimage") / "data" / "coffee.png"))


@pytest.fixture(scope="module")
def model():
    return load_model("digits")


@pytest.fixture(scope="module")
def unseen(model, digits):
    return model.unseen(digits)


def test_photographs_of_digits_are_read_and_a_cup_is_marked(run, unseen):
    random, few = np.random.default_rng(0), unseen.sample(len(STYLES), 0)
    for (name, style), digit in zip(STYLES.items(), few.pixels[:, 0], strict=True):
        save_as_a_phone_does(style(digit, random).reduce(2), Path("in", f"{name}.jpg"), random)
    Path("in/cup.png").write_bytes(COFFEE.read_bytes())
    result = run("predict", "digits", "in", "--out", "out")
    table = pd.read_csv("out/predictions.csv", dtype={"prediction": str}, index_col="image")
    photographs = table.loc[[f"{name}.jpg" for name in STYLES]]
    assert photographs["prediction"].tolist() == few.labels.tolist()
    assert all(Image.open(Path("out", name)).size == (32, 32) for name in photographs["sent"])
    assert (result["reframed"], result["unfamiliar"]) == (len(STYLES), ["cup.png"])
    assert table.loc["cup.png", "unfamiliar"] and np.isnan(table.loc["cup.png", "probability"])


@pytest.mark.parametrize("seed", range(4))
def test_a_digit_comes_back_to_its_frame_from_any_place_size_and_shades(model, unseen, seed):
    random = np.random.default_rng(seed)
    few, pages = unseen.sample(5, seed), np.zeros((5, 150, 120))
    for page, digit in zip(pages, few.pixels[:, 0], strict=True):
        side, (top, left) = random.integers(40, 90), random.integers(30, size=2)
        page[top : top + side, left : left + side] = Image.fromarray(digit).resize((side, side))
    ground, ink = [(0.9, 0.1), (0.1, 0.8), (0.5, 0.2), (1, 0.7)][seed]
    found = model.predict(ground + (ink - ground) * pages.clip(0, 1), 0.0)
    assert found.sent.reframed.all() and found.labels.tolist() == few.labels.tolist()
    assert np.square(found.sent.pixels - few.pixels).mean() < 0.015


def test_framed_digits_stay_untouched_and_few_are_marked(model, unseen):
    found = model.predict(unseen.pixels, 0.5, seed=0)
    np.testing.assert_array_equal(found.squares, model.transmit(unseen, 0.5, seed=0).squares)
    assert not found.sent.reframed.any() and found.unfamiliar.mean() < 0.02


@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (40, 50)])
def test_blank_pages_and_noise_are_marked(model, shape):
    pages = np.stack([np.zeros(shape), np.ones(shape), np.random.default_rng(0).random(shape)])[..., None]
    found = model.predict(pages, 0.5)
    assert found.unfamiliar.all() and np.isnan(found.confidences).all()


def test_a_model_of_photographs_changes_no_picture(unseen):
    crops = np.asarray(Image.open(COFFEE).convert("L"))[:384, :576].reshape(12, 32, 18, 32).swapaxes(1, 2)
    model = Transcoder(Architecture(width=8, depths=(1, 1, 1)), Recipe(epochs=1, copies=64))
    model.fit(crops.reshape(-1, 32, 32)[::4])
    assert model.look.framing is None
    np.testing.assert_array_equal(read_for(model, 1 - unseen.pixels[:3]).pixels, 1 - unseen.pixels[:3])


def test_a_set_of_dark_digits_frames_light_ones(unseen):
    framing = Framing.of(1 - unseen.pixels)
    assert framing.polarity == -1
    framed = as_images(unseen.pixels[:5], size=32, framing=framing)
    np.testing.assert_allclose(framed.pixels, 1 - unseen.pixels[:5], atol=1e-6)


def test_every_built_in_transcoder_has_the_record_and_a_save_keeps_it(model, tmp_path):
    model.save(tmp_path / "again")
    assert load_model(tmp_path / "again").look == model.look and model.look.framing.polarity == 1
    for saved in map(read_model, BUILTIN_MODELS):
        assert saved.kind == "sensing" or saved.settings["look"]["framing"]["polarity"] == 1


def test_scoring_part_by_part_changes_no_score(model, unseen, monkeypatch):
    images, settings = unseen.take(np.arange(300) % len(unseen)), EvaluationSettings(use="input")
    whole = model.evaluation(images, settings).closed_form
    monkeypatch.setattr(squares, "_PART_VALUES", 1)
    assert [len(part) for part in images.parts()] == [256, 44]
    assert model.evaluation(images, settings).closed_form == whole


def test_the_papers_link_needs_coherence_and_digits_does_not(model, unseen):
    def psnrs(model):
        """Each state with and without its off-diagonal terms, while both ends believe in a clean channel."""
        sendings = (
            EvaluationSettings(use="input", samples=50, channel="dephasing", epsilon=each, assumed_epsilon=0)
            for each in (0, 1)
        )
        return [model.evaluation(unseen, each).closed_form.psnr.value for each in sendings]

    (coherent, dephased), (plain, dice) = psnrs(load_model("digits-paper")), psnrs(model)
    assert coherent > 20 and dephased < 14
    assert dice == pytest.approx(plain, abs=0.1)


@pytest.mark.parametrize("command", ["evaluate", "predict"])
def test_a_large_set_is_packed_and_scores_the_same(run, digits, monkeypatch, command):
    few = digits.sample(30, 0)
    np.savez("few.npz", images=np.concatenate([few.pixels[:-1], 1 - few.pixels[-1:]]), labels=few.labels)
    plain = run(command, "digits", "few.npz", "--copies", "exact")
    monkeypatch.setattr(read, "MAX_UNPACKED_VALUES", 0)
    assert read.read_images("few.npz", size=32, pack=True).pixels.levels.nbytes == few.pixels.nbytes / 2
    packed = run(command, "digits", "few.npz", "--copies", "exact")
    assert packed["psnr"] == pytest.approx(plain["psnr"], abs=1e-3)
    assert packed["left_out"] == plain["left_out"] > 0 and packed["notes"] == plain["notes"]
