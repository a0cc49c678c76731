import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from qiskit.quantum_info import DensityMatrix, Operator
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from rholink.hardware import get_backend
from rholink.pipelines import Transcoder, load_model
from rholink.pipelines.data.images import as_images
from rholink.pipelines.records import to_data
from rholink.pipelines.transcoding.scores import score_images
from rholink.pipelines.transcoding.settings import Architecture, Recipe
from rholink.quantum import InputError, complete_bases, density_matrix, estimate_state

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


SHAPES = [
    {"latent_size": 3, "observables": 2},
    {"latent_size": 7, "observables": 3, "states": 2},
    {"latent_size": 16, "observables": 2, "states": 2, "histograms": True},
    {"latent_size": 64, "observables": 1, "states": 3, "histograms": True},
]


def test_exact_outcomes_are_qiskits_expectation_values():
    model, y = fitted(latent_size=7, observables=3, states=2), latents(14, 1)
    expected = [
        DensityMatrix(0.6 * rho + 0.4 * np.eye(3) / 3).expectation_value(Operator(observable)).real
        for rho in density_matrix(y.reshape(2, 7)).numpy()
        for observable in model.network.receiver.observables.matrices().detach().numpy()
    ]
    np.testing.assert_allclose(model.measure(y, 0.4).values[0], expected, atol=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("preparation", ["columns", "purification"])
def test_the_circuits_give_the_closed_form(shape, preparation):
    model = fitted(**shape)
    y = latents(model.architecture.numbers)
    for epsilon in (0, 0.4, 1):
        circuits = model.circuits(y, epsilon, preparation=preparation)
        outcomes = circuits.outcomes(get_backend("exact").run(circuits.requests))
        np.testing.assert_allclose(outcomes.values, model.measure(y, epsilon).values, atol=1e-5)


@pytest.mark.parametrize("shape", SHAPES[1:])
@pytest.mark.parametrize("backend", [None, "aer"])
def test_sampled_outcomes_scatter_as_their_standard_errors_say(shape, backend):
    model = fitted(**shape)
    y = latents(model.architecture.numbers, 30)
    sampled = model.measure(y, 0.5, backend=backend and get_backend(backend, seed=1), copies=6001)
    deviations = (sampled.values - model.measure(y, 0.5).values) / sampled.errors
    assert deviations.abs().max() < 4.5
    assert 0.85 < deviations.square().mean().sqrt() < 1.15


def test_an_image_costs_exactly_its_copies_and_circuits_are_built_once():
    model = fitted(**SHAPES[1])
    first, second = (model.circuits(latents(14, count), 0.5, copies=101).requests for count in (5, 9))
    assert get_backend("aer").plan(first).executions == 5 * 101
    assert {request.experiment for request in first} == {request.experiment for request in second}


def test_each_call_draws_fresh_outcomes_unless_it_is_seeded(model):
    def measure(**options):
        return model.measure(latents(16), 0.5, copies=640, **options).values

    assert not torch.equal(measure(), measure())
    assert torch.equal(measure(seed=3), measure(seed=3))


def test_pilots_find_the_noise_that_nobody_announced():
    model = fitted(**SHAPES[-1])
    estimate, error = model.estimate_epsilon(0.5, backend=get_backend("aer", noise="global:0.2"))
    assert abs(estimate - 0.6) < 4 * error < 0.05


def test_a_saved_receiver_needs_only_outcomes_and_epsilon(model, tmp_path):
    sent = model.transmit(PIXELS, 0.3)
    model.save(tmp_path / "model")
    receiver = load_model(tmp_path / "model")
    del receiver.network.sender
    received = receiver.decode(sent.outcomes.values.tolist(), 0.3)
    np.testing.assert_array_equal(received.pictures, sent.pictures)
    np.testing.assert_array_equal(received.labels, sent.labels)
    np.testing.assert_array_equal(receiver.fingerprints, model.fingerprints)


def test_counts_decode_as_their_frequencies(model):
    spread = fitted(**SHAPES[2])
    sent = spread.transmit(PIXELS, 0.3, copies=400)
    counts = (100 * sent.outcomes.values).round().int()
    np.testing.assert_allclose(spread.decode(counts, 0.3).pictures, sent.pictures, atol=1e-5)
    with pytest.raises(InputError, match=r"sum to 0\.25"):
        spread.decode(counts / 400, 0.3)
    with pytest.raises(InputError, match="each observable's mean"):
        model.decode(100 * model.transmit(PIXELS, 0.3).outcomes.values, 0.3)
    bases = complete_bases(2)
    rho = estimate_state(torch.tensor([[30, 10], [10, 10], [25, 25]]), bases)
    np.testing.assert_allclose(rho, np.diag([0.75, 0.25]), atol=1e-6)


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
    images = as_images(sent, list("abc"), size=32)
    scores = to_data(score_images(images, received[:, None], np.array(list("abb"))).means())
    for name, metric in [("psnr", peak_signal_noise_ratio), ("ssim", structural_similarity)]:
        assert scores[name] == pytest.approx(
            np.mean([metric(*pair, data_range=1) for pair in zip(sent, received, strict=True)])
        )
    assert (scores["test_accuracy"], scores["test_accuracy_error"]) == pytest.approx(
        (2 / 3, (4 / 7 * 3 / 7 / 7) ** 0.5)
    )


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda model: model.transmit(PIXELS, 1.1), "between 0 and 1"),
        (lambda model: model.decode(np.zeros((2, 5)), 0.5), r"shape \(images, 16\)"),
        (lambda model: model.decode(np.full((2, 16), np.nan), 0.5), "row 0"),
        (lambda model: model.circuits(latents(9), 0.5), r"shape \(images, 16\)"),
        (lambda model: model.transmit(PIXELS, 0.5, copies=15), "at least 16"),
        (lambda model: model.transmit(PIXELS, 0.5, copies=99.5), "whole number"),
        (lambda model: model.transmit(PIXELS, 0.5, copies=math.inf, backend=get_backend("aer")), "no exact"),
        (lambda model: Architecture(latent_size=1024, states=1024), "limit is 65,536"),
        (lambda model: fitted(None, task="classify"), "two classes"),
        (lambda model: Transcoder().fit(PIXELS, start=model), "same architecture"),
        (
            lambda model: Transcoder(replace(TINY, latent_size=300)).fit(PIXELS, noise="global:0.1"),
            "16 levels",
        ),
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
