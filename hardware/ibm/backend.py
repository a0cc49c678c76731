"""The backend for IBM's devices, and for rehearsing on a fake one."""

from collections.abc import Callable, Sequence
from numbers import Real
from pathlib import Path

from rholink.hardware.shots.backend import ShotBackend
from rholink.hardware.shots.mitigation import Rescaling
from rholink.quantum.backend import Plan
from rholink.quantum.errors import InputError, check_count, check_seed

from .account import check_access, is_rehearsal
from .buyer import Buyer
from .device import IBMDevice, Settings
from .ledger import Ledger, ScratchLedger
from .progress import Progress, get_progress
from .tracker import Tracker

_MOST_QUBITS = 100_000


def ibm_backend(
    *,
    device: str | Path | None = None,
    qubits: Sequence[int] | None = None,
    avoid: Sequence[Sequence[int]] = (),
    shots: int,
    seed: int = 0,
    correct_readout: bool | None = None,
    rescale: Rescaling | float | None = None,
    extrapolate: bool | Sequence[int] = False,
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
        device: A name such as "ibm_fez", or None for the least busy of the cheapest. "fake_fez" rehearses,
            and so does the folder of a fitted device.
        qubits: Keeps every circuit on these qubits of the device, laid out as under a noise fitted to them.
        avoid: Couplers between `qubits` that a circuit gets only if it has no room without them.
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
    device = str(device.absolute()) if isinstance(device, Path) else device
    if qubits is not None and not (device and isinstance(qubits, list | tuple | range) and len(qubits)):
        raise InputError("qubits must list some qubits of a device that is named too.")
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

        rehearsal = Rehearsal(device, int(seed))
        device = rehearsal.name
        if rehearsal.patch and not qubits:
            qubits, avoid = rehearsal.patch.qubits, rehearsal.patch.avoid
        elif rehearsal.patch and not set(qubits or ()) <= set(rehearsal.patch.qubits):
            raise InputError(
                f"The run keeps to the qubits {list(qubits or ())}, and the fit covers {rehearsal.patch}. "
                "Rehearse on a fit of those, or let the run use any."
            )
        tracker = Tracker(ScratchLedger(), rehearsal, say)
    else:
        from .cloud import Cloud

        tracker = Tracker(Ledger(ledger), Cloud(instance, say), say)
    for qubit in qubits or ():
        check_count("A qubit's number", qubit, _MOST_QUBITS, smallest=0)
    patch = tuple(sorted({int(qubit) for qubit in qubits or ()}))
    if not all(
        isinstance(pair, list | tuple) and len(pair) == 2 and set(pair) <= set(patch) for pair in avoid
    ):
        raise InputError(f"avoid must list pairs of the given qubits, got {avoid!r}.")
    couplers = tuple(sorted({(int(min(pair)), int(max(pair))) for pair in avoid}))
    settings = Settings(
        int(seed), bool(twirling), bool(decoupling), bool(pack), int(optimization_level), patch, couplers
    )
    buyer = Buyer(tracker.ledger, fresh)
    sampler = IBMDevice(device or None, tracker, buyer, settings, float(max_qpu_seconds), on_plan)
    correct = correct_readout is None or correct_readout
    return ShotBackend(
        sampler, shots=shots, correct_readout=correct, rescale=rescale, extrapolate=extrapolate
    )
