"""`rholink noise`."""

from argparse import ArgumentParser, Namespace
from functools import partial

from rholink.hardware.noise.names import NOISE_KINDS, parse_noise
from rholink.pipelines.backends import DEVICE_SHOTS, BackendSettings
from rholink.pipelines.noise import settings
from rholink.pipelines.runs import Run
from rholink.pipelines.settings import DataSource

from .backends import USUAL_SHOTS, add_device, add_patch, check_device
from .command import Command, Shown
from .link_options import add_link, strength
from .options import (
    MODEL,
    TEST_SET,
    Options,
    add_data,
    add_tables,
    checked,
    path,
    refuse,
    updated,
    whole_number,
)

_STUDIED_MODELS = ("digits", "poses")


def _add_options(parser: ArgumentParser) -> None:
    parser.add_argument("model", type=path, nargs="?", metavar="MODEL", help=MODEL)
    add_data(parser, TEST_SET)
    where = Options(parser, "where circuits run")
    where.add("--backend", None, None, choices=("aer", "ibm"), default="aer", usual="aer")
    kinds = ", ".join(kind.usage for kind in NOISE_KINDS.values())
    meaning = f"{kinds}, a fake or fitted device, or a NoiseModel's .json file; repeatable"
    where.add(
        "--noise", checked(str, parse_noise), "NAME", meaning, action="append", usual="one of each kind"
    )
    where.add(
        "--shots", checked(int, settings.check_shots), "N", "for each circuit and basis", usual=USUAL_SHOTS
    )
    add_patch(add_device(parser))

    size = Options(parser, "built-in circuits", exclusive=True)
    meaning = f"levels of the probe states, 2 to {settings.MAX_DIMENSION}"
    usual = f"{settings.DEFAULT_DIMENSION}, or a transcoder's"
    size.add("--dimension", checked(int, settings.check_dimension), "N", meaning, usual=usual)
    most = settings.MAX_QUBITS
    size.add("--qubits", int, "Q", f"the same in qubits, 1 to {most}", choices=range(1, most + 1))

    usual = f"{settings.SAMPLES} rows or {settings.IMAGE_SAMPLES} images"
    cost = Options(parser, "the cost to a model")
    cost.add("--samples", whole_number(0), "N", "cases to score; 0 for none", usual=usual)


def _add_channel(parser: ArgumentParser) -> None:
    options = Options(parser, "a transcoder", settings.NoiseSettings)
    options.add("--epsilon", strength, "E", "its own channel, beneath the noise")
    add_link(options)


def _check(args: Namespace) -> None:
    check_device(args)
    if args.model is None:
        refuse(args, vars(DataSource()), "describes a sensing model's table. Leave it out.")
        reason = "needs a MODEL. Name one, such as digits-coded."
        refuse(args, ["channel", "assumed_epsilon", "entangled", "dephase_pairs"], reason)
    if args.model is None and args.backend == "ibm":
        reason = "needs a MODEL on IBM, where none runs unasked. Name one, such as digits."
        refuse(args, ["samples", "epsilon"], reason)


def _run(args: Namespace, run: Run) -> Shown:
    from rholink.pipelines.device.counts import write_circuits
    from rholink.pipelines.device.noise_study import DeviceNoiseStudy, study_device
    from rholink.pipelines.device.views import noise_study, planned
    from rholink.pipelines.models import open_model
    from rholink.pipelines.noise.saved import saved_tasks
    from rholink.pipelines.noise.study import study_noise
    from rholink.pipelines.noise.views import study

    device = None
    if args.backend == "ibm":
        kind, model = open_model(args.model) if args.model else (None, None)
        device = updated(BackendSettings(), args).placed(kind.home(model) if kind else None).open()
    usual = settings.NoiseSettings(shots=DEVICE_SHOTS) if device else settings.NoiseSettings()
    chosen = updated(usual, args, dimension=2**args.qubits if args.qubits else args.dimension)
    # Device time is spent only on a model that the user names.
    models = [args.model] if args.model else () if device else _STUDIED_MODELS
    tasks, levels = saved_tasks(models, updated(DataSource(), args), chosen)
    if not device:
        on_aer = partial(study_noise, list(dict.fromkeys(chosen.noise)), shots=chosen.shots, progress=True)
        return Shown(on_aer(dimension=levels, tasks=tasks, seed=chosen.seed), study)
    on_device = partial(study_device, device, dry_run=args.dry_run, progress=True)
    result = on_device(dimension=levels, tasks=tasks, seed=chosen.seed)
    if not isinstance(result, DeviceNoiseStudy):
        return Shown(result, planned)
    result.device.label_folder(run)
    write_circuits(run, device.device)  # type: ignore[attr-defined]
    return Shown(result, noise_study)


COMMAND = Command(
    "noise",
    "hold noise models against depolarizing theory",
    _add_options,
    _run,
    _check,
    {"sensing": add_tables, "transcoder": _add_channel},
)
