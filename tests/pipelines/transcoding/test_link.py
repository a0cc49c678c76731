from dataclasses import replace

import numpy as np
import pytest
import torch
from qiskit.quantum_info import Statevector
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from rholink.hardware import get_backend
from rholink.pipelines import Transcoder, load_model
from rholink.pipelines.transcoding.scores import score
from rholink.pipelines.transcoding.settings import Architecture, Recipe
from rholink.quantum import InputError, density_matrix
from rholink.quantum.channels import depolarize

TINY = Architecture(width=8, depths=(1, 1, 1))
PIXELS = np.random.default_rng(0).random((6, 32, 32), dtype=np.float32)
LABELS = list("ababab")


def fitted(labels=LABELS, seed=0, **shape):
    return Transcoder(replace(TINY, **shape), Recipe(epochs=2), seed=seed).fit(PIXELS, labels)


@pytest.fixture(scope="module")
def model():
    return fitted()


def latents(size, count=3):
    return torch.randn(count, size, generator=torch.Generator().manual_seed(size))


@pytest.mark.parametrize("latent_size", [3, 7, 16, 20])
@pytest.mark.parametrize("epsilon", [0, 0.4, 1])
def test_the_circuits_give_the_closed_form(latent_size, epsilon):
    model, y = fitted(latent_size=latent_size, observables=3), latents(latent_size)
    expected = model.measure(y, epsilon).values
    request = model.circuits(y, epsilon)
    experiment = request.experiment
    bound = experiment.circuit.assign_parameters(
        dict(zip(experiment.inputs, request.inputs[0].tolist(), strict=True))
    )
    state = Statevector(bound)
    np.testing.assert_allclose(
        [state.expectation_value(o) for o in experiment.observables], expected[0], atol=1e-5
    )
    np.testing.assert_allclose(
        model.measure(y, epsilon, backend=get_backend("exact")).values, expected, atol=1e-5
    )


@pytest.mark.parametrize("latent_size", [9, 16])
def test_aer_matches_the_closed_form_within_its_standard_errors(latent_size):
    model, y = fitted(latent_size=latent_size), latents(latent_size, 16)
    sampled = model.measure(y, 0.5, backend=get_backend("aer", shots=20_000, seed=1))
    deviations = (sampled.values - model.measure(y, 0.5).values) / sampled.errors
    assert sampled.errors.max() < 0.006
    assert deviations.abs().max() < 4.5
    assert 0.8 < deviations.square().mean().sqrt() < 1.2


def test_gradients_through_the_circuits_equal_the_closed_forms(model):
    y = latents(16).double().requires_grad_()
    through_circuits = get_backend("exact").run([model.circuits(y, 0.3)])[0].values
    closed_form = model.network.receiver.observables(depolarize(density_matrix(y), 0.3))
    gradients = [torch.autograd.grad(values.square().sum(), y) for values in (through_circuits, closed_form)]
    torch.testing.assert_close(*gradients, atol=1e-6, rtol=0)


def test_a_saved_receiver_needs_only_outcomes_and_epsilon(model, tmp_path):
    sent = model.transmit(PIXELS, 0.3)
    model.save(tmp_path / "model")
    receiver = load_model(tmp_path / "model")
    del receiver.network.sender
    received = receiver.decode(sent.outcomes.values.tolist(), 0.3)
    np.testing.assert_array_equal(received.pictures, sent.pictures)
    np.testing.assert_array_equal(received.labels, sent.labels)
    np.testing.assert_array_equal(receiver.fingerprints, model.fingerprints)


def test_the_seed_alone_decides_and_torchs_own_is_left_alone(model):
    before = torch.get_rng_state()
    assert torch.equal(fitted().encode(PIXELS, 0.5), model.encode(PIXELS, 0.5))
    assert not torch.allclose(fitted(seed=1).encode(PIXELS, 0.5), model.encode(PIXELS, 0.5))
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize("labels", [None, ["a"] * 6])
def test_without_classes_it_only_reconstructs(labels):
    reception = fitted(labels).transmit(PIXELS, 1.0)
    assert reception.labels is None
    assert reception.pictures.shape == (6, 1, 32, 32)
    np.testing.assert_allclose(
        reception.pictures[0], reception.pictures[1], atol=1e-5
    )  # Nothing survives ε = 1.


def test_scores_are_scikit_images():
    sent, received = PIXELS[:3], (PIXELS[:3] + PIXELS[3:] * np.float32([0.1, 0.5, 1])[:, None, None]) / 2
    scores = score(sent[:, None], received[:, None], np.array(list("abc")), np.array(list("abb")))
    for name, metric in [("psnr", peak_signal_noise_ratio), ("ssim", structural_similarity)]:
        assert scores[name] == pytest.approx(
            np.mean([metric(*pair, data_range=1) for pair in zip(sent, received, strict=True)])
        )
    assert (scores["test_accuracy"], scores["test_accuracy_error"]) == pytest.approx((2 / 3, 1 / 3))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda model: model.transmit(PIXELS, 1.1), "between 0 and 1"),
        (lambda model: model.decode(np.zeros((2, 5)), 0.5), r"shape \(images, 16\)"),
        (lambda model: model.decode(np.full((2, 16), np.nan), 0.5), "row 0"),
        (lambda model: model.circuits(latents(9), 0.5), r"shape \(images, 16\)"),
        (lambda model: Transcoder().transmit(PIXELS, 0.5), "not trained"),
        (lambda model: Transcoder(seed=-1), "seed"),
        (lambda model: Transcoder.restore({}, {}), "do not fit"),
        (lambda model: Architecture(latent_size=10**6), "latent size"),
        (lambda model: Architecture(size=48), "multiple of 32"),
        (lambda model: Recipe(epochs=0), "epochs"),
        (lambda model: Recipe(gate_noise=2), "gate_noise"),
    ],
)
def test_mistakes_name_their_cause(model, mistake, message):
    with pytest.raises(InputError, match=message):
        mistake(model)
