import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from qiskit.quantum_info import DensityMatrix, Operator, random_unitary
from qiskit_aer.noise import NoiseModel, depolarizing_error

from rholink.hardware import Rescaling, get_backend
from rholink.quantum import Engine, InputError, Result, StateLink, cholesky_factor


def latents(states, size, seed=0):
    return torch.randn(states, size, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def random_bases(count, dimension):
    return torch.tensor(np.stack([random_unitary(dimension, seed=k).data for k in range(count)]))


def gradient(link, factors, backend):
    factors = factors.clone().requires_grad_()
    values = link.measure(factors, 0.3, backend=backend).values
    return torch.autograd.grad(values.flatten() @ latents(1, values.numel())[0], factors)[0]


@pytest.mark.parametrize("dimension", [1, 2, 3, 4, 5, 8])
@pytest.mark.parametrize("preparation", ["columns", "purification"])
def test_formula_and_circuits_give_qiskits_probabilities(dimension, preparation):
    factors, bases = cholesky_factor(latents(3, dimension**2)), random_bases(2, dimension)
    link = StateLink(dimension, bases, preparation)
    for epsilon in (0.0, 0.4, 1.0):
        received = (1 - epsilon) * factors @ factors.mH + epsilon * torch.eye(dimension).double() / dimension
        expected = [
            [DensityMatrix(rho).evolve(Operator(basis).adjoint()).probabilities() for basis in bases.numpy()]
            for rho in received.numpy()
        ]
        for backend in (None, Engine()):
            result = link.measure(factors, epsilon, backend=backend)
            np.testing.assert_allclose(result.values, expected, atol=1e-7)
            assert result.errors is None and "exact" in result.origin


@pytest.mark.parametrize("preparation", ["columns", "purification"])
@pytest.mark.parametrize("columns", [1, 5])
def test_factors_may_be_real_single_precision_and_of_any_width(preparation, columns):
    factors = torch.nn.functional.normalize(latents(2, 3 * columns)).view(2, 3, columns).float()
    link = StateLink(3, random_bases(1, 3).to(torch.complex64), preparation)
    torch.testing.assert_close(
        link.measure(factors, 0.2, backend=Engine()).values, link.measure(factors, 0.2).values
    )


@pytest.mark.parametrize("dimension", [2, 3, 4, 8])
def test_gradients_are_the_closed_forms_even_for_zero_columns_and_sparse_states(dimension):
    y = latents(60, dimension**2)
    y[20:] *= latents(40, dimension**2, seed=1) > 0.5
    y[40:] = y[40:].sign()
    y[:, 0] = 1
    link, factors = StateLink(dimension, random_bases(2, dimension)), cholesky_factor(y)
    assert (factors.abs().sum(dim=1) == 0).any()
    np.testing.assert_allclose(gradient(link, factors, Engine()), gradient(link, factors, None), atol=2e-5)


@pytest.mark.parametrize("preparation", ["columns", "purification"])
def test_exactly_the_stated_copies_are_used_and_experiments_are_reused(preparation):
    link, factors = StateLink(3, random_bases(2, 3), preparation), cholesky_factor(latents(4, 9))
    copies = np.array([[1, 2], [3, 50], [7, 1], [1000, 4]])
    transmission = link.circuits(factors, 0.5, copies=copies)
    assert sum(sum(request.shots) for request in transmission.requests) == copies.sum()
    result = transmission.frequencies(get_backend("aer").run(transmission.requests))
    counts = result.values.numpy() * copies[..., None]
    np.testing.assert_allclose(counts, counts.round(), atol=1e-9)
    np.testing.assert_allclose(counts.sum(axis=-1), copies)
    assert "Aer" in result.origin and "1 to 1,000 copies" in result.origin and "shots" not in result.origin
    again = link.circuits(factors[:1], 0.2, copies=500, seed=1)
    assert {r.experiment for r in again.requests} == {r.experiment for r in transmission.requests}


@pytest.mark.parametrize("name", [None, "exact", "aer"])
def test_sampled_frequencies_scatter_as_their_errors_say(name):
    link, factors = StateLink(3, random_bases(1, 3)), cholesky_factor(latents(1, 9)).expand(400, 3, 3)
    backend = name and get_backend(name, shots=40)
    result = link.measure(factors, 0.3, copies=None if name == "aer" else 40, backend=backend)
    exact = link.measure(factors[:1], 0.3).values[0]
    spread = (exact * (1 - exact) / 40).sqrt()
    assert ((result.values.mean(dim=0) - exact).abs() < 4 * spread / 20).all()
    np.testing.assert_allclose(result.values.std(dim=0), spread, rtol=0.12)
    np.testing.assert_allclose(result.errors, (result.values * (1 - result.values) / 39).sqrt(), atol=1e-7)
    assert "40 copies" in result.origin


def test_weighted_circuits_on_a_sampler_carry_errors():
    link, factors = StateLink(2), cholesky_factor(latents(50, 4))
    transmission = link.circuits(factors, 0.3)
    result = transmission.frequencies(get_backend("aer", shots=2000).run(transmission.requests))
    scores = (result.values - link.measure(factors, 0.3).values) / result.errors
    assert 0.7 < scores.square().mean().sqrt() < 1.3


def test_a_seed_fixes_the_outcomes_and_a_generator_moves_on():
    link, factors, generator = StateLink(4), cholesky_factor(latents(5, 16)), np.random.default_rng(3)
    for backend in (None, Engine()):
        first, same, second, third = (
            link.measure(factors, 0.5, copies=99, backend=backend, seed=seed).values
            for seed in (3, 3, generator, generator)
        )
        assert torch.equal(first, same) and not torch.equal(second, third)


def test_leaked_outcomes_stay_missing():
    backend = get_backend("aer", noise="depolarizing:0.1")
    sums = StateLink(3).measure(cholesky_factor(latents(2, 9)), 0.1, backend=backend).values.sum(dim=-1)
    assert ((sums > 0.7) & (sums < 0.99)).all()


def test_raw_results_are_carried_along():
    transmission = StateLink(2).circuits(cholesky_factor(latents(3, 4)), 0.5, copies=64)
    raw = get_backend("aer").run(transmission.requests)
    result = transmission.frequencies([Result(2 * r.values - 0.5, "mended", 2 * r.errors, r) for r in raw])
    torch.testing.assert_close(result.values, 2 * result.raw.values - 0.5)
    torch.testing.assert_close(result.errors, 2 * result.raw.errors)
    assert "mended" in result.origin and "Aer" in result.raw.origin
    with pytest.raises(InputError, match="do not answer"):
        transmission.frequencies([replace(r, values=r.values[1:]) for r in raw])


def test_no_states_give_no_outcomes():
    for backend in (None, Engine()):
        assert StateLink(2).measure(torch.empty(0, 2, 2), 0.5, copies=3, backend=backend).values.shape == (
            0,
            1,
            2,
        )


@pytest.mark.parametrize(("dimension", "bases"), [(2, None), (5, random_bases(3, 5))])
def test_the_estimate_of_epsilon_has_an_honest_error(dimension, bases):
    link = StateLink(dimension, bases)
    estimates, errors = np.transpose([link.estimate_epsilon(0.6, copies=5000, seed=s) for s in range(200)])
    assert abs(estimates.mean() - 0.6) < 4 * errors.mean() / 200**0.5
    assert estimates.std() == pytest.approx(errors.mean(), rel=0.2)
    assert link.estimate_epsilon(0.6, copies=None, backend=Engine()) == pytest.approx((0.6, 0), abs=1e-7)


def test_the_estimate_of_epsilon_includes_the_backends_noise():
    backend = get_backend("aer", noise="depolarizing:0.02")
    estimate, error = StateLink(4).estimate_epsilon(0.2, copies=10**6, backend=backend)
    assert 0.2 + 5 * error < estimate < 0.5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f: StateLink(0), "dimension"),
        (lambda f: StateLink(2, preparation="rows"), "Unknown preparation"),
        (lambda f: StateLink(2, torch.ones(1, 2, 2)), "orthonormal"),
        (lambda f: StateLink(2, torch.eye(2)), r"shape \(K, 2, 2\)"),
        (lambda f: StateLink(3).measure(f, 0.5), r"shape \(states, 3, m\)"),
        (lambda f: StateLink(2).measure(2 * f, 0.5), "trace 4"),
        (lambda f: StateLink(2).measure(f * torch.nan, 0.5), "trace nan"),
        (lambda f: StateLink(2).measure(f, 1.5), "between 0 and 1"),
        (lambda f: StateLink(2).measure(f, torch.zeros(3)), "one ε"),
        (lambda f: StateLink(2).measure(f, 0.5, copies=0), "whole number"),
        (lambda f: StateLink(2).circuits(f, 0.5, copies=2.5), "whole number"),
        (lambda f: StateLink(2).circuits(f, 0.5, copies=[1, 2]), "broadcast"),
        (lambda f: StateLink(2).circuits(f, 0.5, seed=-1), "seed"),
        (lambda f: StateLink(33, preparation="purification").circuits(f, 0.5), "at most 32 levels"),
        (lambda f: StateLink(2).estimate_epsilon(0.5, copies=15), "at least 16 copies"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call(cholesky_factor(latents(3, 4)))


def test_a_mitigating_backend_gives_corrected_and_raw_frequencies():
    link, factors = StateLink(4), cholesky_factor(latents(40, 16))
    backend = get_backend("aer", noise="readout:0.1", correct_readout=True)
    result, exact = link.measure(factors, 0.1, copies=20_000, backend=backend), link.measure(factors, 0.1)
    scores = [((r.values - exact.values) / r.errors).square().mean().sqrt() for r in (result, result.raw)]
    assert 0.8 < scores[0] < 1.2 and scores[1] > 5
    assert "corrected" in result.origin and "20,000 copies" in result.origin and "shots" not in result.origin


def test_the_documented_example_recovers_its_vectors():
    names = {}
    torch.manual_seed(0)
    page = (Path(__file__).parents[3] / "docs" / "states.md").read_text(encoding="utf-8")
    for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(code, names)
    assert (names["received"] - torch.nn.functional.normalize(names["y"])).abs().max() < 0.1


@pytest.mark.parametrize("name", [None, "aer"])
def test_calls_without_a_seed_draw_fresh_outcomes_in_a_fixed_sequence(name):
    def two_calls():
        link, backend = StateLink(4), name and get_backend(name)
        return torch.stack([link.measure(mixed, 0.5, copies=999, backend=backend).values for _ in range(2)])

    mixed = torch.eye(4)[None] / 2  # Its columns are basis states, so Aer's shots add no chance.
    first = two_calls()
    assert torch.equal(first, two_calls()) and not torch.equal(*first)


@pytest.mark.parametrize("name", ["exact", "aer"])
def test_a_noise_on_two_qubit_gates_need_not_touch_the_channels_basis_states(name):
    noise = NoiseModel()
    noise.add_all_qubit_quantum_error(depolarizing_error(0.2, 2), "cx")
    backend, factors = get_backend(name, noise=noise, shots=10**10), cholesky_factor(latents(2, 16))
    found = StateLink(4).measure(factors, 0.3, backend=backend).values
    torch.testing.assert_close(found, StateLink(4).measure(factors, 1 - 0.7 * 0.8).values, atol=1e-4, rtol=0)
    with pytest.raises(InputError, match="touches no gate"):
        StateLink(2).measure(cholesky_factor(latents(2, 4)), 0.3, backend=backend)


def test_the_error_of_epsilon_does_not_average_out_over_a_states_circuits():
    def rescaled(epsilon):
        backend = get_backend("aer", noise="global:0.2", rescale=Rescaling(epsilon, 0.02))
        return StateLink(8).measure(cholesky_factor(latents(2, 64)), 0.2, copies=10**12, backend=backend)

    moved = (rescaled(0.22).values - rescaled(0.18).values).abs() / 2
    torch.testing.assert_close(rescaled(0.2).errors, moved, rtol=0.01, atol=2e-6)


@pytest.mark.parametrize("name", ["exact", "aer", "ibm"])
def test_a_devices_noise_gives_the_same_frequencies_on_every_backend(name):
    link, factors = StateLink(3, random_bases(2, 3)), cholesky_factor(latents(20, 9))
    if name == "ibm":
        backend = get_backend(name, device="fake_guadalupe", progress=False)
        noise = backend.device.noise(readout=False)
    else:
        backend, noise = get_backend(name, noise="fake_guadalupe"), "fake_guadalupe"
    result = link.measure(factors, 0.3, copies=1000, backend=backend)
    exact = link.measure(factors, 0.3, backend=get_backend("exact", noise=noise)).values
    assert 0.7 < ((result.values - exact) / result.errors).square().mean().sqrt() < 1.3
    assert "shots" not in result.origin and "1,000 copies" in result.origin
