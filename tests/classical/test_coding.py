import hashlib
from itertools import product

import numpy as np
import pytest
from scipy.special import logsumexp

from rholink.classical.coding import TrellisCode, plan, trellis_code

DAMPING = np.array([[1, 0], [0.6, 0.4]])
ERASURE = np.hstack([0.3 * np.eye(4), np.full((4, 1), 0.7)])


def symmetric(symbols, epsilon):
    return (1 - epsilon) * np.eye(symbols) + epsilon / symbols


def send(code, transitions, messages, seed=0):
    random = np.random.default_rng(seed)
    bits = random.random((messages, code.bits)) < 0.5
    return bits, random.multinomial(code.shares, transitions[code.encode(bits)])


@pytest.mark.parametrize("window", [5, 8, 14])
@pytest.mark.parametrize(
    ("transitions", "copies"),
    [(symmetric(8, 0.8), 160), (symmetric(3, 0.7), 220), (np.array([[0.9, 0.1], [0.6, 0.4]]), 320)],
)
def test_soft_bits_are_the_posterior_over_all_messages(transitions, copies, window, monkeypatch):
    monkeypatch.setattr(plan, "_WINDOWS", [window])
    monkeypatch.setattr(trellis_code, "_SIGNALS", [1])
    code = TrellisCode(transitions, copies, 12)
    assert code.bits == 12
    messages = np.array(list(product([-1, 1], repeat=code.bits)))
    symbols = code.encode(messages)
    # Any channel will do for the outcomes. This one leaves the bits in doubt.
    _, counts = send(code, 0.6 * transitions + 0.4 * transitions.mean(axis=0), 4)
    decoded = code.decode(counts)
    for tally, soft in zip(counts, decoded.soft, strict=True):
        slots = tally @ np.log(transitions).T
        likelihoods = slots[np.arange(len(slots)), symbols].sum(axis=1)
        noise = (logsumexp(slots[:, code._symbols], axis=1) - np.log(len(code._symbols))).sum()
        weights = np.exp(likelihoods - noise) / len(messages)
        np.testing.assert_allclose(soft, weights @ messages / (weights.sum() + 1), atol=2e-4)
    assert np.abs(decoded.soft).min() < 0.9


@pytest.mark.parametrize(
    ("transitions", "copies"),
    [
        (symmetric(8, 0), 21),
        (symmetric(2, 0), 100),
        (symmetric(5, 0.5), 1000),
        (symmetric(64, 0.9), 4096),
        (symmetric(256, 0.5), 600),
        (symmetric(8, 0.9999), 10**12),
        (DAMPING, 1000),
        (ERASURE, 300),
    ],
)
def test_any_channel_carries_its_bits(transitions, copies):
    code = TrellisCode(transitions, copies, 40)
    assert code.bits == 40 and code.shares.sum() == copies and np.ptp(code.shares) <= 1
    bits, counts = send(code, transitions, 3)
    decoded = code.decode(counts)
    assert ((decoded.soft > 0) == bits).all() and decoded.trusted.all()


@pytest.mark.parametrize("epsilon", [0.9, 0.92])
def test_soft_bits_are_wrong_as_often_as_they_say(epsilon):
    code = TrellisCode(symmetric(8, 0.9), 1024, 512)
    bits, counts = send(code, symmetric(8, epsilon), 150)
    soft = code.decode(counts).soft
    wrong = ((soft > 0) != bits).mean(axis=1)
    excess = wrong - (1 - np.abs(soft)).mean(axis=1) / 2
    assert wrong.any() and excess.mean() < 3 * excess.std() / len(excess) ** 0.5


def test_the_first_bits_are_the_safest():
    code = TrellisCode(symmetric(8, 0.9), 4096, 512)
    assert 100 < code.bits < 176
    bits, counts = send(code, symmetric(8, 0.91), 40)
    wrong = (code.decode(counts).soft > 0) != bits
    assert wrong[:, :32].mean() < wrong[:, -32:].mean() / 2


@pytest.mark.parametrize(
    ("assumed", "true", "copies"), [(0.9, 1, 2048), (0.5, 0.95, 1000), (0, 0.9, 60), (0.5, 1, 10**12)]
)
def test_a_far_worse_channel_is_not_trusted(assumed, true, copies):
    code = TrellisCode(symmetric(8, assumed), copies, 128)
    decoded = code.decode(send(code, symmetric(8, true), 8)[1])
    assert not decoded.trusted.any() and np.abs(decoded.soft).mean() < 0.2


@pytest.mark.parametrize(("assumed", "true"), [(0, 0.5), (0.9, 0)])
def test_a_wrong_channel_with_room_to_spare_does_no_harm(assumed, true):
    code = TrellisCode(symmetric(8, assumed), 2048, 128)
    bits, counts = send(code, symmetric(8, true), 4)
    decoded = code.decode(counts)
    assert ((decoded.soft > 0) == bits).all() and decoded.trusted.all()


def test_a_measured_channel_replaces_the_assumed_one():
    code, shifted = TrellisCode(symmetric(4, 0.3), 200, 32), np.roll(symmetric(4, 0.3), 1, axis=1)
    bits, counts = send(code, shifted, 4)
    assert ((code.decode(counts, shifted).soft > 0) == bits).all()
    assert not code.decode(counts).trusted.any()


@pytest.mark.parametrize("believed", [0.9, 0.96])
def test_cleaner_channels_count_by_their_evidence(believed):
    code, cleaner = TrellisCode(symmetric(8, 0.9), 2048, 512), [0.95, 0.93, 0.91, 0.88, 0.85, 0.8, 0.6]
    bits, counts = send(code, symmetric(8, 0.9), 20)
    told = code.decode(counts).soft
    soft = code.decode(
        counts, symmetric(8, believed), [symmetric(8, e) for e in cleaner if e < believed]
    ).soft
    assert np.abs(soft - told).mean() < 0.1
    assert ((soft > 0) != bits).mean() < (1 - np.abs(soft)).mean() / 2 + 0.02


def test_a_dead_channel_carries_nothing():
    code = TrellisCode(symmetric(8, 1), 100, 64)
    decoded = code.decode(send(code, symmetric(8, 1), 2)[1])
    assert decoded.soft.shape == (2, 0) and not decoded.trusted.any()


def test_lists_of_outcomes_become_counts():
    code = TrellisCode(ERASURE, 5000, 16)
    symbols = code.encode(np.eye(16)[:2])
    counts = code.count(np.repeat(symbols, code.shares, axis=1))
    np.testing.assert_array_equal(counts, np.eye(5)[symbols] * code.shares[:, None])


def test_the_code_is_the_same_in_every_release():
    """Outcomes that were measured under one release may be decoded under another."""
    digest = hashlib.sha256()
    for symbols, epsilon, copies in product([2, 5, 8, 64], [0, 0.5, 0.9], [30, 4096, 10**9]):
        code = TrellisCode(symmetric(symbols, epsilon), copies, 512)
        for part in (code.encode([np.arange(512) ** 2 % 7 > 1]), code.shares):
            digest.update(part.astype("<i8").tobytes())
    assert digest.hexdigest()[:16] == "503fe75a6c019db3"


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda code: TrellisCode([[0.5, 0.4], [0, 1]], 10, 8), "add up to 1"),
        (lambda code: TrellisCode([[1]], 10, 8), "2 to 1,024 symbols"),
        (lambda code: TrellisCode(DAMPING, 0, 8), "needs a copy"),
        (lambda code: code.encode(np.ones((1, 3))), "8 or more"),
        (lambda code: code.count(np.full((1, 100), 2)), "between 0 and 1"),
        (lambda code: code.decode(np.ones((1, 99, 2))), "counts of shape"),
        (lambda code: code.decode(np.full((1, 100, 2), np.nan)), "not be negative"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake(TrellisCode(DAMPING, 100, 8))
