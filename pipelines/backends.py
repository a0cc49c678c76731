"""Where circuits run. Nothing heavy is imported until a backend is opened."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

from rholink.hardware.ibm.account import chip_name, is_rehearsal
from rholink.hardware.noise.names import fake_device_folders, is_fitted_device
from rholink.hardware.registry import DEFAULT_SHOTS, get_backend
from rholink.quantum.errors import InputError

if TYPE_CHECKING:
    from rholink.quantum.backend import Backend

DEVICE_SHOTS = 1024
DEVICE_SECONDS = 60
ANY_QUBITS = "any"


class Home(NamedTuple):
    """Where a fitted noise puts circuits, as its `Patch` says."""

    device: str
    qubits: tuple[int, ...]
    avoid: tuple[tuple[int, int], ...] = ()


@dataclass(frozen=True, kw_only=True)
class BackendSettings:
    """The arguments of `get_backend`, with None for one that the user left open.

    Attributes:
        dry_run: On IBM, make the plan and send nothing.
        qubits_of: A fitted device whose qubits the run keeps to, or `ANY_QUBITS`. `placed` reads it.
        kept_qubits, avoid: What `placed` finds, as in `Home`.
    """

    backend: str = "exact"
    noise: str | None = None
    shots: int | None = None
    seed: int = 0
    correct_readout: bool | None = None
    rescale: float | None = None
    extrapolate: tuple[int, ...] | None = None
    device: str | None = None
    qubits_of: str | None = None
    kept_qubits: tuple[int, ...] | None = None
    avoid: tuple[tuple[int, int], ...] = ()
    max_qpu_seconds: float | None = None
    instance: str | None = None
    twirling: bool = False
    decoupling: bool = False
    no_pack: bool = False
    fresh: bool | str = False
    dry_run: bool = False

    @property
    def on_ibm(self) -> bool:
        return self.backend == "ibm"

    @property
    def buys_shots(self) -> bool:
        return self.on_ibm and not is_rehearsal(self.device) and not self.dry_run

    @property
    def budget_seconds(self) -> float:
        return DEVICE_SECONDS if self.max_qpu_seconds is None else self.max_qpu_seconds

    def placed(self, home: Home | None = None) -> "BackendSettings":
        """On the qubits that `qubits_of` names or else on a model's `home`."""
        if self.qubits_of:
            home = None if self.qubits_of == ANY_QUBITS else _home_of(self.qubits_of)
        if home is None:
            return self
        # A fit of a fake device never turns a real run into a rehearsal.
        device = self.device or ("" if is_rehearsal(home.device) else home.device)
        fitted = is_rehearsal(device) and device not in fake_device_folders() and is_fitted_device(device)
        if chip_name(_home_of(device).device if fitted else device) == chip_name(home.device):
            return replace(self, device=device, kept_qubits=home.qubits, avoid=home.avoid)
        if self.qubits_of:
            raise InputError(f"--qubits-of names a fit of {home.device}. Name that chip as the --device.")
        raise InputError(
            f"The model was trained for the errors of some qubits of {home.device}. Name that chip as the "
            f"--device, or add --qubits-of {ANY_QUBITS} to run it elsewhere."
        )

    def open(self) -> "Backend":
        names = ["seed", "correct_readout", "rescale", "noise"]
        names += ["device", "avoid", "instance", "twirling", "decoupling", "fresh"] * self.on_ibm
        options = {name: getattr(self, name) for name in names}
        if self.on_ibm:
            options.update(
                max_qpu_seconds=self.budget_seconds, pack=not self.no_pack, qubits=self.kept_qubits
            )
        shots = self.shots or (DEVICE_SHOTS if self.on_ibm else DEFAULT_SHOTS)
        return get_backend(self.backend, shots=shots, extrapolate=self.extrapolate or False, **options)

    def open_unless_exact(self) -> "Backend | None":
        """A model may have a cheaper way than circuits to exact values."""
        return None if self.backend == "exact" and self.noise is None else self.open()


def _home_of(fit: str) -> Home:
    from rholink.hardware.noise.fitted.file import read_fitted_device

    patch = read_fitted_device(fit).patch
    return Home(patch.device, patch.qubits, patch.avoid)
