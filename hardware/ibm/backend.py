"""The backend for IBM's devices, and for rehearsing on a fake one."""

from collections.abc import Callable
from numbers import Real
from pathlib import Path

from rholink.hardware.shots.backend import ShotBackend
from rholink.hardware.shots.mitigation import Rescaling
from rholink.quantum.backend import Plan
from rholink.quantum.errors import InputError, check_seed

from .account import check_access, is_rehearsal
from .buyer import Buyer
from .device import IBMDevice, Settings
from .ledger import Ledger, ScratchLedger
from .progress import Progress, get_progress
from .tracker import Tracker


def ibm_backend(
    *,
    device: str | None = None,
    shots: int,
    seed: int = 0,
    correct_readout: bool | None = None,
    rescale: Rescaling | float | None = None,
    max_qpu_seconds: float = 60,
    fresh: bool | str = False,
    instance: str | None = None,
    twirling: bool = False,
    decoupling: bool = False,
    pack: bool = True,
    optimization_level: int = 2,
    ledger: str | Path | None = None,
    on_plan: Callable[[Plan], None] | None = None,
    progress: bool | Progress = True,
    **unknown: object,
) -> ShotBackend:
    """Connects to nothing until it is used. Its `device` is an `IBMDevice`.

    Args:
        device: A name such as "ibm_fez", or None for the least busy of the cheapest. "fake_fez" rehearses.
        seed: Names the measurement. The same seed finds its shots in the ledger, and another buys new ones.
        correct_readout: On unless it is False.
        max_qpu_seconds: The most device time that the backend and its copies may buy, all told.
        fresh: Whether to measure again what the ledger holds. A name keeps that measurement for a later
            backend with the same name.
        instance: A name or CRN. The default is the account's own setting, or else a free instance.
        pack: Whether each shot carries several rows, on separated parts of the chip.
        ledger: The ledger's folder, in place of $RHOLINK_LEDGER or ~/.rholink/ledger.
        on_plan: Gets the plan of each pass before anything is sent, and may raise to stop it.
        progress: True for news on stderr, False for none, or a function that takes each line.
    """
    if unknown:
        raise InputError(f"The backend 'ibm' does not take the option {min(unknown)!r}. Check its spelling.")
    if not isinstance(device, str | None):
        raise InputError(f"The device must be a name such as 'ibm_fez', got {type(device).__name__}.")
    check_seed(seed)
    if not isinstance(max_qpu_seconds, Real) or not max_qpu_seconds >= 0:
        raise InputError(f"max_qpu_seconds must be a number from 0 up, got {max_qpu_seconds!r}.")
    if optimization_level not in (0, 1, 2, 3):
        raise InputError(f"optimization_level must be 0, 1, 2 or 3, got {optimization_level!r}.")
    if not isinstance(fresh, bool | str):
        raise InputError(f"fresh must be True, False or a name for the measurement, got {fresh!r}.")
    check_access(device)
    say = get_progress(progress)
    # Each of the two services loads libraries that the other does not need.
    if device and is_rehearsal(device):
        from .rehearsal import Rehearsal

        tracker = Tracker(ScratchLedger(), Rehearsal(device, int(seed)), say)
    else:
        from .cloud import Cloud

        tracker = Tracker(Ledger(ledger), Cloud(instance, say), say)
    settings = Settings(int(seed), bool(twirling), bool(decoupling), bool(pack), int(optimization_level))
    buyer = Buyer(tracker.ledger, fresh)
    sampler = IBMDevice(device or None, tracker, buyer, settings, float(max_qpu_seconds), on_plan)
    correct = correct_readout is None or correct_readout
    return ShotBackend(sampler, shots=shots, correct_readout=correct, rescale=rescale)
