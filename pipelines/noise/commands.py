"""`rholink noise`: from parsed options to the study."""

from argparse import Namespace
from typing import Any

from rholink.hardware import get_backend
from rholink.hardware.registry import DEFAULT_SHOTS
from rholink.pipelines.models import BUILTIN_MODELS, load_model
from rholink.pipelines.runs import Run
from rholink.pipelines.sensing.model import SensingModel
from rholink.pipelines.sensing.origin import READING, SPLITTING, rows_to_score
from rholink.pipelines.transcoding.link import Transcoder
from rholink.pipelines.transcoding.settings import DEFAULT_EPSILON
from rholink.pipelines.transcoding.sources import unseen_images
from rholink.quantum.channels import check_epsilon
from rholink.quantum.errors import InputError

from .device_study import study_device
from .settings import DEFAULT_DIMENSION, DEFAULT_NOISES, DEVICE_SHOTS, SAMPLES
from .study import study_noise
from .tasks import SensingTask, Task, TranscoderTask

_TABLE_OPTIONS = (*READING, *SPLITTING)
# Beyond this, a transcoder's own n would make the probes the slowest part.
_MAX_INHERITED_DIMENSION = 8


def noise(model: SensingModel | Transcoder | None, args: Namespace, run: Run) -> dict[str, Any]:
    _check(model, args)
    shots = args.shots or (DEVICE_SHOTS if args.backend == "ibm" else DEFAULT_SHOTS)
    backend = None
    if args.backend == "ibm":
        budget = {} if args.max_qpu_seconds is None else {"max_qpu_seconds": args.max_qpu_seconds}
        backend = get_backend("ibm", device=args.device, shots=shots, seed=args.seed, **budget)
    usual = DEFAULT_DIMENSION
    if isinstance(model, Transcoder) and model.dimension <= _MAX_INHERITED_DIMENSION:
        usual = model.dimension
    dimension = 2**args.qubits if args.qubits else args.dimension or usual
    # Device time is spent only on a model that the user names.
    models = [model] if model else [] if backend else map(load_model, BUILTIN_MODELS)
    tasks = [] if args.samples == 0 else [_task(each, args, shots) for each in models]
    common: dict[str, Any] = {"dimension": dimension, "tasks": tasks, "seed": args.seed}
    if backend:
        return study_device(backend, dry_run=args.dry_run, **common)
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
    def refuse(names: tuple[str, ...], reason: str) -> None:
        for name in names:
            if getattr(args, name) is not None and getattr(args, name) is not False:
                raise InputError(f"--{name.replace('_', '-')} {reason}")

    if args.backend == "ibm":
        refuse(("noise",), "does not apply on IBM, where the device has its own. To rehearse, use --device.")
    else:
        refuse(("device", "max_qpu_seconds", "dry_run"), "applies on IBM only. Add --backend ibm.")
    if isinstance(model, SensingModel):
        refuse(("epsilon",), "does not apply to a sensing model. Leave it out.")
    else:
        refuse(_TABLE_OPTIONS, "describes a sensing model's table. Leave it out.")
    if args.epsilon is not None:
        check_epsilon(args.epsilon)
    if args.backend == "ibm" and model is None:
        refuse(
            ("samples", "epsilon"), "needs a MODEL on IBM, where none runs unasked. Name one, such as digits."
        )
