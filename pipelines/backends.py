"""Where circuits run. Nothing heavy is imported until a backend is opened."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from rholink.hardware.ibm.account import chip_name, is_rehearsal
from rholink.hardware.registry import DEFAULT_SHOTS, get_backend
from rholink.quantum.errors import InputError

if TYPE_CHECKING:
    from rholink.quantum.backend import Backend

DEVICE_SHOTS = 1024
DEVICE_SECONDS = 60
ANY_QUBITS = "any"


@dataclass(frozen=True, kw_only=True)
class BackendSettings:
    """The arguments of `get_backend`, with None for one that the user left open.

    Attributes:
        dry_run: On IBM, make the plan and send nothing.
        qubits_of: A fitted device whose qubits the run keeps to, or `ANY_QUBITS`. `placed` reads it.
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
    qubits: tuple[int, ...] | None = None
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

    def placed(self, home: tuple[str, tuple[int, ...]] | None = None) -> "BackendSettings":
        """On the qubits that `qubits_of` names or else, if this is its device, on a model's `home`."""
        if self.qubits_of == ANY_QUBITS:
            return self
        if self.qubits_of:
            from rholink.hardware.noise.fitted.file import read_fitted_device

            patch = read_fitted_device(self.qubits_of).patch
            home = patch.device, patch.qubits
        # A fit of a fake device never turns a real run into a rehearsal.
        device = self.device or (home[0] if home and not is_rehearsal(home[0]) else "")
        if home and chip_name(device) == chip_name(home[0]):
            return replace(self, device=device, qubits=home[1])
        if home and self.qubits_of:
            raise InputError(f"--qubits-of names a fit of {home[0]}. Name that chip as the --device.")
        return self

    def open(self) -> "Backend":
        names = ["seed", "correct_readout", "rescale", "noise"]
        names += ["device", "qubits", "instance", "twirling", "decoupling", "fresh"] * self.on_ibm
        options = {name: getattr(self, name) for name in names}
        if self.on_ibm:
            options.update(max_qpu_seconds=self.budget_seconds, pack=not self.no_pack)
        shots = self.shots or (DEVICE_SHOTS if self.on_ibm else DEFAULT_SHOTS)
        return get_backend(self.backend, shots=shots, extrapolate=self.extrapolate or False, **options)

    def open_unless_exact(self) -> "Backend | None":
        """A model may have a cheaper way than circuits to exact values."""
        return None if self.backend == "exact" and self.noise is None else self.open()
