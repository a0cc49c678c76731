"""Simulated beam SNRs of a person in 8 poses between two 60 GHz routers.

The set-up is that of the AutoAnsatz paper, whose recordings are not public. Paths are rays: the direct
one, one off each surface of the room, and one off each part of the body. The body shadows the first
two kinds. The channel is 2 GHz wide, so the receiver resolves the paths and their powers add.

Lengths are in metres: x runs from the sender to the receiver, y to the person's left, z up.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.data.sectors import STOCK_SECTORS, sector_name

Array = NDArray[np.float64]

FEATURE_NAMES = tuple(map(sector_name, STOCK_SECTORS))
SESSION_ROWS = (11_480, 10_215, 9_870, 11_350, 360, 328, 352)  # The paper gives the sums: 42,915 and 1,040.

WAVELENGTH = 0.005
SENDER, RECEIVER = np.array([0.0, 0.0, 1.2]), np.array([2.0, 0.0, 1.2])
# Each surface: the axis that it is normal to, its position, and the loss of a reflection in dB.
SURFACES = ((1, 1.3, 7.0), (1, -1.6, 7.0), (2, 0.0, 9.0), (2, 2.6, 9.0), (0, 3.5, 12.0))
ARRAY_SHAPE = (8, 4)  # Elements along y and z, half a wavelength apart.
PATTERN_STEPS = 129
SNR_AT_ONE_METRE_DB = 26.0  # Through one element, in free space.
BODY_LOSS_DB = 22.0
BODY_CROSS_SECTION = 2.0  # Over a metal sphere's πr²: limbs and trunk are longer and flatter than spheres.
SNR_STEP_DB = 0.25

# Standard deviations of what changes between sessions, between recordings, and within a recording.
# They and the cross-section are set so that an SVM scores about as it does in the paper.
SESSION_AIM, SESSION_GAIN_DB, SESSION_SURFACE_DB, SESSION_SECTOR_DB = 0.012, 0.3, 0.4, 0.3
RECORDING_STANCE, RECORDING_LIMB = 0.012, 0.012
SWAY_STANCE, SWAY_LIMB, FADING_DB, READING_DB = 0.025, 0.04, 1.0, 0.6

# A body is a set of spheres: head, chest, belly, two thighs, then elbow and hand of each arm.
RADII = np.array([0.10, 0.17, 0.16, 0.10, 0.10, 0.06, 0.06, 0.06, 0.06])
_STANDING = ((0, 0, 1.65), (0, 0, 1.33), (0, 0, 1.03), (0, 0.1, 0.65), (0, -0.1, 0.65))
_SITTING = ((0, 0, 1.22), (0, 0, 0.92), (0, 0, 0.62), (0.3, 0.1, 0.5), (0.3, -0.1, 0.5))
# The left arm's elbow and hand, from the chest.
_DOWN = ((0, 0.24, -0.18), (0, 0.26, -0.45))
_LIFTED = ((0, 0.42, 0.1), (0, 0.68, 0.12))
_OVERHEAD = ((0, 0.22, 0.38), (0, 0.15, 0.62))
POSES = {
    "stand": (_STANDING, _DOWN, _DOWN),
    "stand_left_arm_lifted": (_STANDING, _LIFTED, _DOWN),
    "stand_right_arm_lifted": (_STANDING, _DOWN, _LIFTED),
    "stand_both_arms_lifted": (_STANDING, _LIFTED, _LIFTED),
    "stand_arms_overhead": (_STANDING, _OVERHEAD, _OVERHEAD),
    "sit": (_SITTING, _DOWN, _DOWN),
    "sit_left_arm_lifted": (_SITTING, _LIFTED, _DOWN),
    "sit_right_arm_lifted": (_SITTING, _DOWN, _LIFTED),
}


def simulate_poses(seed: int = 0) -> Dataset:
    """43,955 sweeps of 36 SNRs in dB, from one recording of each pose in each of 7 sessions."""
    rng = np.random.default_rng(seed)
    patterns = sector_patterns()
    sweeps, labels, sessions = [], [], []
    for session, rows in enumerate(SESSION_ROWS, start=1):
        aim = rng.normal(0, SESSION_AIM, 2)
        gain_db = rng.normal(0, SESSION_GAIN_DB) + rng.normal(0, SESSION_SECTOR_DB, len(STOCK_SECTORS))
        surface_db = np.append(0, rng.normal(0, SESSION_SURFACE_DB, len(SURFACES)))
        for pose, recording in zip(POSES, np.array_split(range(rows), len(POSES)), strict=True):
            body = _moving_body(pose, len(recording), rng)
            power = _sector_powers(body, patterns, aim, surface_db, rng) * _linear(
                SNR_AT_ONE_METRE_DB + gain_db
            )
            # The router's estimate includes the noise, so weak sectors level off at 0 dB.
            snr_db = 10 * np.log10(1 + power) + rng.normal(0, READING_DB, power.shape)
            sweeps.append(np.round(snr_db / SNR_STEP_DB) * SNR_STEP_DB)
            labels += [pose] * len(recording)
        sessions += [str(session)] * rows
    return Dataset(
        np.concatenate(sweeps),
        np.array(labels),
        np.array(sessions),
        FEATURE_NAMES,
        source="simulated poses",
        simulated=True,
        notes=("These beam SNRs are simulated, not measured.",),
    )


def sector_patterns() -> Array:
    """Power gain over one element, (y, z, sector), on a grid of direction cosines from -1 to 1.

    The sectors are steered to 12 azimuths at 3 elevations, by phase shifters of 2 bits.
    """
    elements = np.indices(ARRAY_SHAPE).reshape(2, -1)
    targets = np.array([(y, z) for z in (-0.55, 0, 0.55) for y in np.linspace(-0.85, 0.85, 12)])
    weights = 1j ** np.round(-2 * targets @ elements) / np.sqrt(elements.shape[1])
    cosines = np.linspace(-1, 1, PATTERN_STEPS)
    directions = np.stack(np.meshgrid(cosines, cosines, indexing="ij"), axis=-1)
    return np.abs(np.exp(1j * np.pi * directions @ elements) @ weights.T) ** 2


def shadow_db(body: Array, start: Array, end: Array) -> Array:
    """Loss on the ray from `start` to `end` for bodies (rows, spheres, 3), each sphere a knife edge.

    The loss of one edge is ITU-R P.526's: 6.9 + 20 log10(√((v − 0.1)² + 1) + v − 0.1) dB for v > −0.78.
    """
    length = np.linalg.norm(end - start)
    offsets = body - start
    along = np.clip(offsets @ ((end - start) / length), 0.01, length - 0.01)
    miss = np.sqrt(np.maximum(np.einsum("rsk,rsk->rs", offsets, offsets) - along**2, 0))
    v = (RADII - miss) * np.sqrt(2 * length / (WAVELENGTH * along * (length - along)))
    # The deepest edge decides, and some power always creeps round a body.
    edge_db = 6.9 + 20 / np.log(10) * np.arcsinh(v.max(axis=1) - 0.1)
    return np.clip(edge_db, 0, BODY_LOSS_DB)


def _linear(decibels: Array) -> Array:
    return 10 ** (decibels / 10)


def _moving_body(pose: str, rows: int, rng: np.random.Generator) -> Array:
    """Sphere centres (rows, spheres, 3) of a person who takes up a pose and tries to hold it."""
    trunk, left, right = map(np.array, POSES[pose])
    body = np.concatenate([trunk, trunk[1] + left, trunk[1] + right * (1, -1, 1)]) + np.array([1.0, 0, 0])

    def wander(shape: tuple[int, int], offset: float, sway: float) -> Array:
        rates, phases = rng.uniform(0.05, 0.8, (3, *shape)), rng.uniform(0, 2 * np.pi, (3, *shape))
        waves = np.sin(np.multiply.outer(np.arange(rows), rates) + phases).sum(axis=1)
        return rng.normal(0, offset, shape) + sway * np.sqrt(2 / 3) * waves

    moved = np.tile(body, (rows, 1, 1))
    moved += wander((1, 3), RECORDING_STANCE, SWAY_STANCE) * (1, 1, 0.25)
    moved[:, len(trunk) :] += wander((4, 3), RECORDING_LIMB, SWAY_LIMB)
    return moved


def _room_paths() -> list[tuple[list[Array], float]]:
    """Corners and loss of the direct path and of each reflection, found by the receiver's mirror image."""
    paths = [([SENDER, RECEIVER], 0.0)]
    for axis, position, loss_db in SURFACES:
        image = RECEIVER.copy()
        image[axis] = 2 * position - RECEIVER[axis]
        bounce = SENDER + (image - SENDER) * (position - SENDER[axis]) / (image[axis] - SENDER[axis])
        paths.append(([SENDER, bounce, RECEIVER], loss_db))
    return paths


def _sector_powers(
    body: Array, patterns: Array, aim: Array, surface_db: Array, rng: np.random.Generator
) -> Array:
    """Received power (rows, sectors), relative to one element's at one metre."""

    def gains(points: Array) -> Array:
        rays = points - SENDER
        cosines = rays[..., 1:] / np.linalg.norm(rays, axis=-1, keepdims=True) + aim
        cells = np.round((np.clip(cosines, -1, 1) + 1) / 2 * (PATTERN_STEPS - 1)).astype(int)
        return patterns[cells[..., 0], cells[..., 1]]

    # The bistatic radar equation.
    ranges = np.linalg.norm(body - SENDER, axis=-1) * np.linalg.norm(body - RECEIVER, axis=-1)
    scattered = (
        BODY_CROSS_SECTION * (RADII / (2 * ranges)) ** 2 * _linear(rng.normal(0, FADING_DB, ranges.shape))
    )
    power = np.einsum("rs,rsk->rk", scattered, gains(body))
    for (corners, loss_db), drift_db in zip(_room_paths(), surface_db, strict=True):
        legs = list(pairwise(corners))
        length = sum(np.linalg.norm(end - start) for start, end in legs)
        path_db = rng.normal(drift_db - loss_db, FADING_DB, len(body))
        path_db -= sum(shadow_db(body, start, end) for start, end in legs)
        power += np.outer(_linear(path_db) / length**2, gains(corners[1]))
    return power
