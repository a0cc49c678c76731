import numpy as np
import pytest
from qiskit.quantum_info import DensityMatrix, Kraus, Pauli, Statevector, random_quantum_channel
from qiskit_aer.noise import amplitude_damping_error, depolarizing_error
from scipy.stats import binom

from rholink.hardware import get_backend
from rholink.quantum import InputError, SymbolLink

RANDOM = Kraus(random_quantum_channel(4, rank=2, seed=3))
CHANNELS = ["depolarizing", "dephasing", "amplitude-damping", "erasure", RANDOM]


def test_bell_pairs_give_the_transitions_that_qiskit_finds():
    pairs = Statevector(np.eye(4).ravel() / 2)
    bits = [[symbol >> place & 1 for place in range(4)] for symbol in range(16)]
    states = [pairs.evolve(Pauli((each[2:], each[:2])), [0, 1]) for each in bits]
    arrived = [DensityMatrix(state).evolve(RANDOM, [0, 1]).data for state in states]
    expected = [[np.vdot(state.data, rho @ state.data).real for state in states] for rho in arrived]
    np.testing.assert_allclose(SymbolLink(4, RANDOM, True).transitions(1)[:, :-1], expected, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "channel"),
    [
        ("depolarizing", Kraus(depolarizing_error(0.4, 2))),
        ("dephasing", Kraus([0.6**0.5 * np.eye(4), *(0.4**0.5 * np.diag(row) for row in np.eye(4))])),
        ("amplitude-damping", Kraus(amplitude_damping_error(0.4).tensor(amplitude_damping_error(0.4)))),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_qiskits_own_channel_inside_the_circuits_gives_the_transitions(name, channel):
    """The link draws its errors from `transitions`. Here nothing is drawn, and only its gates are used."""
    (request,) = SymbolLink(4, entangled=True).circuits(range(16), 0).requests
    experiment, found = request.experiment, []
    last_barrier = max(place for place, step in enumerate(experiment.circuit) if step.name == "barrier")
    for row in request.inputs.tolist():
        sender = experiment.circuit.assign_parameters(dict(zip(experiment.inputs, row, strict=True)))
        receiver = sender.copy()
        del sender.data[last_barrier:], receiver.data[:last_barrier]
        state = DensityMatrix(sender).evolve(channel, [0, 1]).evolve(receiver)
        found.append(state.probabilities(list(experiment.measured)))
    np.testing.assert_allclose(SymbolLink(4, name, True).transitions(0.4)[:, :-1], found, atol=1e-12)


def test_pairs_raise_the_capacity_and_dephased_ones_do_not():
    links = SymbolLink(8), SymbolLink(8, entangled=True), SymbolLink(8, entangled=True, dephase_pairs=True)
    assert [round(4096 * link.capacity(0.9)) for link in links] == [176, 788, 176]
    assert links[0].dispersion(0.9) == pytest.approx(0.2125 * 0.7875 * np.log2(0.2125 / 0.1125) ** 2)


@pytest.mark.parametrize("entangled", [False, True])
@pytest.mark.parametrize("name", ["depolarizing", "dephasing", "erasure"])
def test_the_symbols_reach_the_channels_known_capacity(name, entangled):
    link = SymbolLink(4, name, entangled)
    assert link.capacity(0.6) == pytest.approx(link.channel.capacity(0.6, entangled=entangled))
    assert link.information(0.6) == pytest.approx(link.capacity(0.6))


def test_the_finite_length_limit_is_that_of_known_channels():
    # With 64 symbols: 788.1 bits, less 2.326 deviations of 61.4, and ½ log₂ 4096 more.
    assert SymbolLink(8, entangled=True).usable_bits(0.9, 4096) == pytest.approx(651.2, abs=0.3)
    # Under erasure, a code fails about when fewer bits arrive than it carries.
    arriving = binom.ppf(0.01, 4096, 0.5)
    assert SymbolLink(2, "erasure").usable_bits(0.5, 4096) == pytest.approx(arriving, abs=1)


def test_damped_levels_have_the_capacity_of_the_z_channel():
    assert SymbolLink(4, "amplitude-damping").capacity(0.5) == pytest.approx(2 * np.log2(1.25))


@pytest.mark.parametrize("backend", [None, "exact", "aer"])
@pytest.mark.parametrize("options", [{}, {"entangled": True}, {"entangled": True, "dephase_pairs": True}])
@pytest.mark.parametrize("channel", CHANNELS, ids=[*CHANNELS[:-1], "kraus"])
def test_what_arrives_follows_the_transitions(channel, options, backend):
    link = SymbolLink(4, channel, **options)
    sent = np.tile([0, 1, link.symbols - 1], (2000, 1))
    received = link.send(sent, 0.4, seed=1, backend=backend and get_backend(backend))
    found = np.array([np.bincount(each, minlength=link.symbols + 1) for each in received.T]) / 2000
    expected = link.transitions(0.4)[sent[0]]
    assert (abs(found - expected) <= 4.5 * np.sqrt((expected * (1 - expected)).clip(0) / 2000) + 1e-9).all()


def test_each_shot_serves_one_copy_and_pilots_find_the_backends_errors():
    link, backend = SymbolLink(4, entangled=True), get_backend("aer", noise="readout:0.05")
    transmission = link.circuits(np.arange(3200) % 16, 0.5, pilots=1600)
    (request,) = transmission.requests
    assert len(request.inputs) == 16 and sum(request.shots) == 4800
    results = backend.run([request])
    assert np.diag(transmission.received(results)[1])[:16] == pytest.approx(0.95**4, abs=0.04)
    transmission = link.circuits(np.arange(3200) % 16, 0.5)
    (result,) = results = backend.run(transmission.requests)
    counts = (result.values.numpy().T @ transmission.requests[0].shots).round()
    assert (np.bincount(transmission.received(results)[0]) == counts).all()


def test_bad_links_and_symbols_are_refused():
    with pytest.raises(InputError, match="power of two"):
        SymbolLink(3, entangled=True)
    with pytest.raises(InputError, match="from 0 to 3"):
        SymbolLink(4).send([4], 0.1)
