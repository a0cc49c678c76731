"""What a calibration found."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from rholink.hardware.noise.fitted.device import FittedDevice
from rholink.pipelines.device.origin import DeviceRecord
from rholink.pipelines.device.plan import ApprovedPlan
from rholink.pipelines.records import Record, optional, unsaved
from rholink.pipelines.scores import Score

if TYPE_CHECKING:
    from pandas import DataFrame

PREDICTORS = {
    "no_noise": "No noise",
    "depolarizing": "Depolarizing theory",
    "calibration": "The calibration's model",
    "fit": "The fit",
}


class HeldOut(Record):
    """How well circuits that the fit did not see are predicted. Errors are standard errors over circuits.

    Attributes:
        which: Those circuits, in words.
        rms: Each of `PREDICTORS`' root mean square distance from the measured values.
        lead: By how much the fit's RMS is below its best rival's, on the same circuits.
        leads: The same over each rival.
        coverage: The share of measured values within the fit's 95% interval.
    """

    which: str
    circuits: int
    values: int
    rms: Mapping[str, float]
    rms_error: Mapping[str, float | None]
    shot_noise: float
    rival: str
    lead: float
    lead_error: float | None
    leads: Mapping[str, Score]
    coverage: float


class Cause(Record):
    """`rms` is how far the fitted circuits' values move without this kind of error. `largest` says where."""

    name: str
    rms: float
    rms_error: float
    largest: str


class Calibration(Record):
    """A fitted device.

    Attributes:
        drifted: Whether the device changed between jobs, or None if the circuits name only one.
        predictions: A row for each held-out value.
        noise: What every `noise=` takes.
    """

    device: str
    qubits: list[int]
    calibrated: str
    fitted_to: str
    simulated: bool
    circuits: int
    jobs: int
    drifted: bool | None
    held_out: HeldOut
    causes: list[Cause]
    plan: ApprovedPlan | None = optional()
    probes: DeviceRecord | None = optional()
    predictions: "DataFrame" = unsaved()
    noise: FittedDevice = unsaved()
