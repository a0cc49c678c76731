from dataclasses import make_dataclass, replace

import numpy as np
import pytest
import torch

from rholink.hardware import get_backend
from rholink.pipelines import Transcoder
from rholink.pipelines.data.images import load_image_split
from rholink.pipelines.transcoding import checkpoints, train
from rholink.pipelines.transcoding.channel import TrainingChannel
from rholink.pipelines.transcoding.measurement import LinkMeasurement
from rholink.pipelines.transcoding.scores import psnr
from rholink.pipelines.transcoding.settings import Architecture, Recipe
from rholink.quantum import InputError
from rholink.quantum.states.observables import Observables

TINY = Architecture(size=16, width=8, depths=(1, 1))
SPREAD = replace(TINY, states=4, observables=1, histograms=True)
CLEAN = Recipe(epochs=2, outcome_noise=0, gate_noise=0)
PIXELS = np.random.default_rng(0).random((40, 16, 16), dtype=np.float32)
LABELS = list("ab" * 20)
SHAPES = [
    replace(TINY, latent_size=7, observables=3, states=2),
    replace(TINY, latent_size=64, observables=2),
    replace(SPREAD, observables=2),
    replace(SPREAD, latent_size=14),
]


def unit_latents(shape, count):
    y = torch.randn(count, shape.states, shape.latent_size, generator=torch.Generator().manual_seed(0))
    return torch.nn.functional.normalize(y, dim=-1)


def weights(model):
    return torch.nn.utils.parameters_to_vector(model.network.parameters())


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("route", ["backend", "noisy"])
def test_gradients_through_the_circuits_equal_the_closed_forms(shape, route):
    observables, found = Observables(shape.dimension, shape.observables), []
    for options in ({}, {route: get_backend("exact")}):
        y = unit_latents(shape, 3).requires_grad_()
        channel = TrainingChannel(observables, shape, CLEAN, **options)
        unit = torch.nn.functional.normalize(y, dim=-1)
        outcomes = channel(unit, torch.tensor([0, 0.3, 0.9]), None, np.random.default_rng(0))
        wanted = [y, observables.coordinates] if route == "backend" else [y]
        found.append([outcomes, *torch.autograd.grad(outcomes.cos().sum(), wanted, materialize_grads=True)])
    torch.testing.assert_close(*found, atol=2e-5, rtol=1e-3)


@pytest.mark.parametrize("shape", SHAPES)
def test_training_sees_the_noise_that_the_receiver_will_meet(shape):
    observables, y = (
        Observables(shape.dimension, shape.observables),
        unit_latents(shape, 1).expand(4000, -1, -1),
    )
    seen = TrainingChannel(observables, shape, CLEAN)(
        y, torch.full((4000,), 0.3), 50, np.random.default_rng(0)
    )
    measurement = LinkMeasurement(observables, shape)
    copies = measurement.copies(50, len(y))
    met = measurement.outcomes(
        measurement.link.measure(measurement.factors(y), 0.3, copies=copies, seed=1), copies
    )
    torch.testing.assert_close(seen.mean(0), met.values.mean(0), atol=0.02, rtol=0)
    torch.testing.assert_close(seen.std(0), met.values.std(0), atol=0, rtol=0.08)


def test_training_on_a_quantum_layer_follows_the_closed_form():
    recipe = Recipe.paper(epochs=3)
    models = [
        Transcoder(TINY, recipe).fit(PIXELS, LABELS, backend=each) for each in (None, get_backend("exact"))
    ]
    np.testing.assert_allclose(*(model.history["loss"] for model in models), rtol=1e-4)
    assert models[1].history["loss"][-1] < models[1].history["loss"][0]


def test_few_copies_do_not_collapse_to_the_mean_image():
    images, test = load_image_split(None, size=16, seed=0)
    model = Transcoder(replace(SPREAD, width=16), Recipe(epochs=3, copies=16)).fit(images)
    reception = model.transmit(test, 0)
    assert (
        psnr(test.pixels, reception.pictures).mean()
        > psnr(test.pixels, test.pixels.mean(0)[None]).mean() + 0.5
    )
    assert np.mean(reception.labels == test.labels) > 0.4


def test_an_interrupted_training_resumes_to_the_same_weights(tmp_path, monkeypatch):
    recipe, path, epoch, numbers = (
        Recipe(epochs=4, copies=64),
        tmp_path / "checkpoint",
        train.LinkTrainer.epoch,
        [],
    )
    unbroken = Transcoder(SPREAD, recipe).fit(PIXELS, LABELS)

    def fail_once(trainer, number, *rest):
        numbers.append(number)
        if numbers == [0, 1, 2]:
            raise KeyboardInterrupt
        return epoch(trainer, number, *rest)

    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(train.LinkTrainer, "epoch", fail_once)
    with pytest.raises(KeyboardInterrupt):
        Transcoder(SPREAD, recipe).fit(PIXELS, LABELS, checkpoint=path)
    with pytest.raises(InputError, match="other settings or images"):
        Transcoder(SPREAD, recipe).fit(PIXELS[::-1], LABELS, checkpoint=path)
    resumed = Transcoder(SPREAD, recipe).fit(PIXELS, LABELS, checkpoint=path)
    assert numbers == [0, 1, 2, 2, 3]
    assert torch.equal(weights(resumed), weights(unbroken))
    assert resumed.history == unbroken.history
    path.write_bytes(path.read_bytes()[:99])
    with pytest.raises(InputError, match="damaged"):
        Transcoder(SPREAD, recipe).fit(PIXELS, LABELS, checkpoint=path)


@pytest.mark.parametrize(("labels", "classes"), [("a" * 6, "ab"), ("xyzxyz", "xyz"), (None, "")])
def test_fine_tuning_keeps_the_start_and_what_still_applies(labels, classes):
    start = Transcoder(TINY, CLEAN).fit(PIXELS[6:], LABELS[6:])
    before = weights(start).clone()
    frozen = replace(CLEAN, matrix_learning_rate=0, learning_rate=0)
    tuned = Transcoder(TINY, frozen, seed=1).fit(PIXELS[:6], labels and list(labels), start=start)
    assert tuned.classes == tuple(classes)
    assert len(tuned.fingerprints) == len(PIXELS)
    np.testing.assert_allclose(*(each.transmit(PIXELS, 0.5).pictures for each in (tuned, start)), atol=1e-6)
    assert torch.equal(weights(start), before)


def test_a_checkpoint_outlives_a_new_setting_but_not_a_changed_one(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_SAVES", 0)
    path, later = (
        tmp_path / "checkpoint",
        make_dataclass("Later", [("new", int, 1)], bases=(Recipe,), frozen=True),
    )
    checkpoints.Checkpoint(path, "", TINY, Recipe(epochs=3)).save_if_due(epoch=2)
    assert checkpoints.Checkpoint(path, "", TINY, later(epochs=3)).read() == {"epoch": 2}
    for changed in (later(epochs=4), later(epochs=3, new=2)):
        with pytest.raises(InputError, match="other settings"):
            checkpoints.Checkpoint(path, "", TINY, changed).read()


def test_any_changed_byte_of_a_checkpoint_is_damage(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_SAVES", 0)
    checkpoint = checkpoints.Checkpoint(tmp_path / "checkpoint", "identity")
    checkpoint.save_if_due(weights=torch.ones(64))
    whole = checkpoint.path.read_bytes()
    assert checkpoint.read()["weights"].tolist() == [1] * 64
    flipped = (whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole)))
    for damaged in (b"", whole.replace(np.ones(16, np.float32).tobytes(), bytes(64), 1), *flipped):
        checkpoint.path.write_bytes(damaged)
        with pytest.raises(InputError, match="damaged"):
            checkpoint.read()


@pytest.mark.parametrize(
    ("shape", "recipe", "options"),
    [
        (TINY, Recipe(epochs=1), {}),
        (SPREAD, Recipe(epochs=1, copies=64), {}),
        (replace(TINY, latent_size=4, observables=2), Recipe(epochs=1, copies=64), {"noise": "global:0.1"}),
        (replace(TINY, latent_size=4), Recipe(epochs=1), {"backend": get_backend("exact")}),
    ],
)
def test_torchs_default_dtype_changes_nothing(shape, recipe, options):
    def pictures():
        return Transcoder(shape, recipe).fit(PIXELS, LABELS, **options).transmit(PIXELS, 0.5).pictures

    usual = pictures()
    torch.set_default_dtype(torch.float64)
    try:
        np.testing.assert_allclose(pictures(), usual, atol=1e-5)
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_the_default_length_of_training_follows_the_images():
    assert [Recipe().epochs_for(count) for count in (10, 4000, 60_000, 600_000)] == [900, 15, 15, 2]


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("shape", SHAPES)
def test_a_gpu_trains_as_the_cpu_does(shape):
    models = [Transcoder(shape, Recipe.paper(epochs=2)).fit(PIXELS, LABELS, gpu=gpu) for gpu in (False, True)]
    np.testing.assert_allclose(*(model.history["loss"] for model in models), rtol=1e-3)
