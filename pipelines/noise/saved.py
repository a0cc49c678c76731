"""The noise study of a saved model, or of the built-in ones."""

from pathlib import Path

from rholink.pipelines.models import kind_of, restore
from rholink.pipelines.settings import DataSource
from rholink.pipelines.storage import BUILTIN_MODELS, read_model
from rholink.quantum.backend import Backend

from .device_study import DeviceNoiseStudy, NoisePlan, study_device
from .settings import DEFAULT_DIMENSION, NoiseSettings
from .study import NoiseStudy, study_noise
from .tasks import TASKS

# Beyond this, a model's own number of levels would make the probes the slowest part.
_MAX_INHERITED_DIMENSION = 8


def study_saved(
    path: Path | None, source: DataSource, settings: NoiseSettings, device: Backend | None, *, dry_run: bool
) -> NoiseStudy | NoisePlan | DeviceNoiseStudy:
    """On Aer, unless there is a device. Its time is spent only on a model that the user names."""
    shots, samples, seed = (device and device.shots) or settings.shots, settings.samples, settings.seed
    levels, tasks = DEFAULT_DIMENSION, []
    for saved in map(read_model, [path] if path else () if device else BUILTIN_MODELS):
        model = restore(saved)
        if path and (own := getattr(model, "dimension", levels)) <= _MAX_INHERITED_DIMENSION:
            levels = own
        if samples != 0:
            cases, make = kind_of(saved).test_cases(model, source), TASKS[saved.kind]
            tasks.append(
                make(model, cases, epsilon=settings.epsilon, shots=shots, samples=samples, seed=seed)
            )
    levels, noises = settings.dimension or levels, list(dict.fromkeys(settings.noise))
    if device:
        return study_device(device, dimension=levels, tasks=tasks, seed=seed, dry_run=dry_run, progress=True)
    return study_noise(noises, dimension=levels, shots=shots, tasks=tasks, seed=seed, progress=True)
