"""Backends by name. Their libraries load on demand, so that the command line can import this at once."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from rholink.quantum.errors import InputError, check_count

if TYPE_CHECKING:
    from rholink.quantum import Backend

    from .noise.models import NoiseLike
    from .shots.mitigation import Rescaling

BACKEND_NAMES = ("exact", "aer", "ibm")
MAX_TRAJECTORIES = 100_000
DEFAULT_SHOTS = 4096


def get_backend(
    name: str,
    *,
    noise: "NoiseLike" = None,
    shots: int = DEFAULT_SHOTS,
    seed: int = 0,
    trajectories: int | None = None,
    device: str | None = None,
    correct_readout: bool | None = None,
    rescale: "Rescaling | float | None" = None,
    extrapolate: bool | Sequence[int] = False,
    **ibm_options: Any,
) -> "Backend":
    """Returns the exact engine (`"exact"`), Qiskit Aer with shots (`"aer"`) or an IBM device (`"ibm"`).

    Args:
        noise: For `"exact"` and `"aer"`: a name such as `"depolarizing:0.01"`, a fake device such as
            `"fake_fez"`, the folder of a fitted device, or an Aer `NoiseModel` or its JSON file.
        shots: Shots for each row and measurement setting.
        seed: Fixes the sequence of simulated shots or trajectories. Successive runs draw fresh ones.
        trajectories: For `"exact"` with a noise: where the density matrix costs too much, a layer that is
            training samples this many for each row. After `eval()` or under `no_grad()`, values are exact.
        device: For `"ibm"`: the device's name. A fake or fitted device rehearses the run.
        correct_readout: Whether to undo readout error. By default IBM does, and Aer if it extrapolates.
        rescale: The ε of a global depolarizing channel to undo.
        extrapolate: Whether to extrapolate to zero noise by folding gates, or the folds, such as (1, 3, 5).
    """
    if name not in BACKEND_NAMES:
        raise InputError(f"Unknown backend {name!r}. Choose from {', '.join(BACKEND_NAMES)}.")
    if name != "exact" or noise is None:
        _refuse(name, "It goes with the backend 'exact' and a noise.", trajectories=trajectories)
    if name == "ibm":
        _refuse(
            name,
            "A device has its own; to rehearse, give a fake or fitted device as the device.",
            noise=noise,
        )
        from .ibm.backend import ibm_backend

        correct_readout = True if correct_readout is None else correct_readout
        return ibm_backend(
            device=device,
            shots=shots,
            seed=seed,
            correct_readout=correct_readout,
            rescale=rescale,
            extrapolate=extrapolate,
            **ibm_options,
        )
    _refuse(name, "Use the backend 'ibm', or name a fake device as the noise.", device=device)
    _refuse(name, "Check its spelling, or use the backend 'ibm'.", **ibm_options)
    if name == "aer":
        from .aer.device import AerDevice
        from .noise.models import get_noise
        from .shots.backend import ShotBackend

        sampler = AerDevice(get_noise(noise), seed=seed)
        correct = bool(extrapolate if correct_readout is None else correct_readout)  # Folds leave readout be.
        return ShotBackend(
            sampler, shots=shots, correct_readout=correct, rescale=rescale, extrapolate=extrapolate
        )
    mitigation = {"correct_readout": correct_readout or None, "extrapolate": extrapolate or None}
    _refuse(name, "Use the backend 'aer'.", rescale=rescale, **mitigation)
    if noise is None:
        from rholink.quantum import Engine

        return Engine()
    import torch

    from .noise.models import get_noise
    from .noisy_engine import NoisyEngine, TrajectoryEngine

    if trajectories is None:
        return NoisyEngine(get_noise(noise))
    check_count("The number of trajectories", trajectories, MAX_TRAJECTORIES, smallest=2)
    check_count("The seed", seed, 2**64 - 1, smallest=0)
    return TrajectoryEngine(get_noise(noise), trajectories, torch.Generator().manual_seed(int(seed)))


def _refuse(backend: str, cure: str, **options: object) -> None:
    for option, value in options.items():
        if value is not None:
            raise InputError(f"The backend {backend!r} does not take the option {option!r}. {cure}")
