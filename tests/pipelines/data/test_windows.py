from dataclasses import replace

import numpy as np
import pytest

from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.data.splits import session_folds, split, validation_indices
from rholink.pipelines.data.windows import windows
from rholink.quantum.errors import InputError


def table(features, labels=None, sessions=None, **more):
    labels, sessions = (None if each is None else np.asarray(each).astype(str) for each in (labels, sessions))
    return Dataset(features, labels, sessions, tuple("abc"[: features.shape[1]]), "t", **more)


@pytest.mark.filterwarnings("ignore:Mean of empty slice", "ignore:Degrees of freedom")
@pytest.mark.parametrize("length", [2, 5, 12, 1000])
def test_windows_equal_a_plain_loop_over_each_recording(length):
    rng = np.random.default_rng(length)
    features = np.where(rng.random((120, 3)) < 0.2, np.nan, 1000 + rng.normal(size=(120, 3)))
    sessions, recordings = (np.cumsum(rng.random(120) < 0.04).astype(str) for _ in range(2))
    kept = np.flatnonzero(rng.random(120) < 0.95)
    cut = windows(table(features, sessions=sessions, recordings=recordings).take(kept), length)
    for place, row in enumerate(kept):
        own = [row]
        while len(own) < length and own[0] - 1 in kept:
            if (sessions[own[0] - 1], recordings[own[0] - 1]) != (sessions[row], recordings[row]):
                break
            own.insert(0, own[0] - 1)
        rows = features[own]
        mean, recent = np.nanmean(rows, axis=0), np.nanmean(rows[-max(length // 4, 1) :], axis=0)
        expected = [mean, np.nan_to_num(np.nanstd(rows, axis=0)), np.nan_to_num(recent - mean)]
        np.testing.assert_allclose(
            cut.features[place] ** np.repeat([1, 2, 1], 3), np.concatenate(expected), atol=1e-5
        )


def test_a_wild_reading_touches_only_the_windows_that_hold_it():
    features = np.random.default_rng(0).normal(size=(60, 1))
    wild = np.where(np.arange(60)[:, None] == 10, 1e12, features)
    clean, touched = (windows(table(each), 8).features[18:] for each in (features, wild))
    np.testing.assert_allclose(touched, clean, atol=1e-3)


def test_labels_do_not_cut_windows():
    rows = table(np.random.default_rng(0).normal(size=(40, 2)), np.arange(40) // 7)
    assert np.array_equal(windows(rows, 5).features, windows(replace(rows, labels=None), 5).features)


@pytest.mark.parametrize("by_session", [False, True])
def test_no_window_crosses_a_split_a_validation_or_a_fold(by_session):
    """A window's mean of an indicator column shows whether it holds a row of the other side."""
    noise, labels = np.random.default_rng(0).normal(size=(480, 2)), np.arange(480) // 20 % 3
    sessions = np.arange(480) // 120 if by_session else None

    def sides(marked):
        whole = windows(table(np.column_stack([marked, noise]), labels, sessions), 6)
        parts = split(whole)
        fit, validation = map(parts.train.take, validation_indices(parts.train))
        folds = [fold.split() for fold in session_folds(whole, 2)] if by_session else []
        return [(parts.train, parts.test), (fit, validation), *((each.train, each.test) for each in folds)]

    for number, pair in enumerate(sides(np.zeros(480))[:3]):
        for side in (0, 1):
            other = sides(np.isin(np.arange(480), pair[side].places))[number][1 - side]
            assert len(other) and not other.features[:, 0].any()


def test_a_bad_length_is_refused():
    with pytest.raises(InputError, match="The window"):
        windows(table(np.zeros((3, 1))), 0)


def test_windows_that_stay_short_are_noted():
    features, rows = np.random.default_rng(0).normal(size=(240, 2)), np.arange(240)
    together, in_turns = (
        split(windows(table(features, rows // 20 % 2, sessions), 8)).facts.notes
        for sessions in (rows // 80, rows % 3)
    )
    assert not together and "at most 1 of their 8 rows" in in_turns[0]
