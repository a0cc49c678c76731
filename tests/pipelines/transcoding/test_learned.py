import io
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from rholink.pipelines import Transcoder, load_model
from rholink.pipelines.cli import main
from rholink.pipelines.data.images import as_images, builtin_digits
from rholink.pipelines.settings import EvaluationSettings
from rholink.pipelines.transcoding.learned import LearnedImages
from rholink.pipelines.transcoding.settings import Architecture, Recipe
from rholink.pipelines.transcoding.study import evaluate_transcoder
from rholink.quantum import InputError

SMALL = ["--latent-size", 4, "--observables", 2, "--width", 8, "--epochs", 1, "--copies", 64]


@pytest.fixture(scope="module")
def stored():
    """Built-in digits as bytes. The model `digits` trained on all but each fifth."""
    return (255 * builtin_digits(size=28).pixels[:, 0]).round().astype(np.uint8)


def save(folder, pictures, suffix="png"):
    Path(folder).mkdir(parents=True)
    for number, picture in enumerate(pictures):
        Image.fromarray(picture).save(Path(folder, f"{number}.{suffix}"), quality=90)


def through_jpeg(picture):
    Image.fromarray(picture).save(buffer := io.BytesIO(), "JPEG", quality=90)
    return np.asarray(Image.open(buffer))


LOSSLESS = [
    lambda stack: stack / 255,
    lambda stack: stack.astype(int),
    lambda stack: stack.astype(np.uint16) * 257,
    lambda stack: np.stack([stack] * 3, axis=-1),
    lambda stack: np.stack([stack, stack, stack, np.full_like(stack, 255)], axis=-1),
]


@pytest.mark.parametrize("again", [*LOSSLESS, lambda stack: [through_jpeg(each) for each in stack]])
def test_an_image_is_known_however_it_is_saved_again(stored, again):
    order = np.random.default_rng(0).permutation(len(stored))
    learned = LearnedImages.of(as_images(stored[order[:2000]], size=32))
    known = learned.include(as_images(again(stored[order[1900:2100]]), size=32))
    assert known.tolist() == [True] * 100 + [False] * 100


@pytest.mark.parametrize("again", LOSSLESS)
def test_a_model_of_format_1_knows_lossless_copies(stored, again):
    learned = load_model("digits").learned
    images = replace(learned, sketches=learned.sketches[:0]).leave_out(as_images(again(stored[:10]), size=32))
    assert (images.names.tolist(), images.left_out) == (["0", "5"], 8)


def test_the_built_in_model_knows_jpegs_of_its_training_images(stored):
    images = load_model("digits").unseen(as_images([through_jpeg(each) for each in stored[:10]], size=32))
    assert (images.names.tolist(), images.left_out) == (["0", "5"], 8)


@pytest.mark.parametrize("noise", [0.002, 0.02])
def test_images_that_all_resemble_each_other_are_no_copies(stored, noise):
    frames = 0.2 + stored[[0, 500] * 100] / 400 + np.random.default_rng(0).normal(0, noise, (200, 28, 28))
    assert (
        not LearnedImages.of(as_images(frames[:100], size=32)).include(as_images(frames[100:], size=32)).any()
    )


def test_a_model_knows_what_its_parents_learned(stored, tmp_path):
    model = Transcoder(Architecture(width=8, depths=(1, 1, 1)), Recipe(epochs=1, copies=64)).fit(
        stored[:4] / 255
    )
    model.fit(stored[4:8], start=model).save(tmp_path / "parent")
    child = Transcoder(model.architecture, model.recipe).fit(
        stored[8:12], start=load_model(tmp_path / "parent")
    )
    result = evaluate_transcoder(child, as_images(stored[:15], size=32), EvaluationSettings())
    assert (result["images"], result["left_out"]) == (3, 12)
    with pytest.raises(InputError, match="left to score"):
        evaluate_transcoder(child, as_images(stored[:12], size=32), EvaluationSettings())


def test_fine_tuning_scores_no_image_of_the_parent_or_of_the_training_folder(run, stored, capsys):
    save("in/train", stored[[0, 5, 10]])
    save("in/test", stored[[1, 2, 5, 15, 20]])
    result = run("train", "transcoder", "in", "--from", "digits", "--epochs", 1, "--out", "out")
    assert (result["images"], result["left_out"]) == (2, 3)
    assert any("trained on them" in note for note in result["notes"])
    for argv in (["evaluate", "out", "in/train"], ["noise", "out", "in/train"]):
        assert main(argv) == 2
        assert "left to score" in capsys.readouterr().err


def test_predict_sends_training_images_and_scores_only_the_others(run, stored):
    for folder, places in (("mixed", [1, 0, 2]), ("new", [0]), ("known", [1])):
        save(folder, stored[places])
    mixed, new, known = (
        run("predict", "digits", name, "--copies", "exact", "--out", f"{name}-out")
        for name in ("mixed", "new", "known")
    )
    assert (mixed["images"], mixed["left_out"], len(list(Path("mixed-out/received").iterdir()))) == (3, 2, 3)
    assert mixed["psnr"] == pytest.approx(new["psnr"], abs=1e-3)
    assert (known["psnr"], known["left_out"], known["labels"]) == (None, 1, ["0"])


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names themselves")
def test_a_run_names_no_path_and_finds_images_that_moved_with_it(run, stored, tmp_path):
    folder = tmp_path / "alice" / "caf\udce9 02:00:5e:10:00:01"
    save(folder, stored[:10])
    (folder / "not\udce9s.txt").touch()
    result = run("train", "transcoder", folder, *SMALL, "--out", "alice/out")
    for name in ("results.json", "report.html", "model/model.json"):
        text = Path("alice/out", name).read_text("utf-8")
        assert not any(secret in text for secret in (tmp_path.name, "alice", "02:00:5e", "udce9"))
    Path("alice").rename("bob")
    assert run("evaluate", "bob/out")["psnr"] == result["psnr"]
