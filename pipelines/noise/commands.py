"""`rholink noise`: from parsed options to the study."""

from argparse import Namespace
from typing import Any

from rholink.hardware.registry import DEFAULT_SHOTS
from rholink.pipelines.backends import backend_from
from rholink.pipelines.ibm.options import on_ibm, refuse
from rholink.pipelines.ibm.origin import label_folder
from rholink.pipelines.models import load_model
from rholink.pipelines.runs import Run
from rholink.pipelines.sensing.model import SensingModel
from rholink.pipelines.sensing.origin import READING, SPLITTING, rows_to_score
from rholink.pipelines.storage import BUILTIN_MODELS
from rholink.pipelines.transcoding.link import Transcoder
from rholink.pipelines.transcoding.settings import DEFAULT_EPSILON
from rholink.pipelines.transcoding.sources import unseen_images
from rholink.quantum.states.channels import check_epsilon

from .device_study import study_device
from .settings import DEFAULT_DIMENSION, DEFAULT_NOISES, SAMPLES
from .study import study_noise
from .tasks import SensingTask, Task, TranscoderTask

_TABLE_OPTIONS = (*READING, *SPLITTING)
# Beyond this, a transcoder's own n would make the probes the slowest part.
_MAX_INHERITED_DIMENSION = 8


def noise(model: SensingModel | Transcoder | None, args: Namespace, run: Run) -> dict[str, Any]:
    _check(model, args)
    backend = backend_from(args) if on_ibm(args) else None
    shots = (backend and backend.shots) or args.shots or DEFAULT_SHOTS
    usual = DEFAULT_DIMENSION
    if isinstance(model, Transcoder) and model.dimension <= _MAX_INHERITED_DIMENSION:
        usual = model.dimension
    dimension = 2**args.qubits if args.qubits else args.dimension or usual
    # Device time is spent only on a model that the user names.
    models = [model] if model else [] if backend else map(load_model, BUILTIN_MODELS)
    tasks = [] if args.samples == 0 else [_task(each, args, shots) for each in models]
    common: dict[str, Any] = {"dimension": dimension, "tasks": tasks, "seed": args.seed}
    if backend:
        result = study_device(backend, dry_run=args.dry_run, progress=True, **common)
        if not args.dry_run:
            label_folder(run, result["device"])
        return result
    return study_noise(
        list(dict.fromkeys(args.noise or DEFAULT_NOISES)), shots=shots, progress=True, **common
    )


def _task(model: SensingModel | Transcoder, args: Namespace, shots: int) -> Task:
    if isinstance(model, SensingModel):
        test, _ = rows_to_score(model, args.data, {name: getattr(args, name) for name in _TABLE_OPTIONS})
        return SensingTask(
            model, test, shots=shots, samples=args.samples or SAMPLES["sensing"], seed=args.seed
        )
    return TranscoderTask(
        model,
        unseen_images(model, args.data),
        epsilon=DEFAULT_EPSILON if args.epsilon is None else args.epsilon,
        shots=shots,
        samples=args.samples or SAMPLES["transcoder"],
        seed=args.seed,
    )


def _check(model: SensingModel | Transcoder | None, args: Namespace) -> None:
    if isinstance(model, SensingModel):
        refuse(args, ["epsilon"], "does not apply to a sensing model. Leave it out.")
    else:
        refuse(args, _TABLE_OPTIONS, "describes a sensing model's table. Leave it out.")
    if args.epsilon is not None:
        check_epsilon(args.epsilon)
    if on_ibm(args) and model is None:
        reason = "needs a MODEL on IBM, where none runs unasked. Name one, such as digits."
        refuse(args, ["samples", "epsilon"], reason)
