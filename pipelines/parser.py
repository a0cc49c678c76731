"""The command line's grammar. It imports no numerical library, so that `--help` answers at once."""

from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from rholink.hardware.registry import BACKEND_NAMES, DEFAULT_SHOTS
from rholink.quantum.errors import InputError

from .arguments import whole_number
from .ibm import options as ibm
from .models import BUILTIN_MODELS
from .noise import options as noise
from .sensing import options as sensing
from .transcoding import options as transcoding
from .transcoding.settings import MNIST

TOUR_NOISE = "fake_fez"
_OPTIONS = {"sensing": sensing, "transcoder": transcoding}
_TABLE = "a CSV, Parquet or NPZ table, or a folder of Talon sweeps (default: simulated poses)"
_IMAGES = "a folder, an NPZ file, or mnist to download it (default: 5,000 built-in MNIST digits)"
_MODEL = f"a run folder, a model folder, or one of {', '.join(BUILTIN_MODELS)}"
# Names that stand for something other than a path.
_NAMES = {"model": BUILTIN_MODELS, "start": BUILTIN_MODELS, "data": [MNIST], "input": [MNIST]}
_MAX_SEED = 2**31 - 1


class _Parser(ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # Both kinds of model may define an option of `evaluate` or `predict`.
        super().__init__(allow_abbrev=False, conflict_handler="resolve", **options)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")


def parse(argv: Sequence[str], *, kind: str | None = None) -> Namespace:
    """Reads and checks a command line. With `kind`, only that kind of model's options are allowed."""
    args, unknown = _build([kind] if kind else list(_OPTIONS)).parse_known_args(argv)
    if len(unknown) == 1 and not unknown[0].startswith("-") and getattr(args, "data", "") is None:
        # argparse gives up on an optional DATA as soon as an option follows MODEL.
        args.data = Path(unknown.pop())
    if unknown and kind:
        option = next((word for word in unknown if word.startswith("--")), unknown[0]).partition("=")[0]
        raise InputError(f"{option} does not apply to a {kind} model. Leave it out.")
    if unknown:
        raise InputError(f"Unknown arguments: {' '.join(unknown)}. See `rholink {args.command} --help`.")
    for name, path in vars(args).items():
        if (
            name != "out"
            and isinstance(path, Path)
            and not path.exists()
            and str(path) not in _NAMES.get(name, ())
        ):
            raise InputError(f"{path} does not exist. Check the path.")
    if args.command in ("evaluate", "predict", "noise"):
        ibm.check_options(args)
    if args.command == "evaluate" and args.model is None and not ibm.on_ibm(args):
        raise InputError(f"Name the MODEL to evaluate: {_MODEL}.")
    if kind == "transcoder" and args.command != "noise" and None not in (args.shots, args.copies):
        raise InputError("--shots and --copies both set the number of copies. Give one of them.")
    if getattr(args, "backend", None) == "exact":
        for name in ("shots", "correct_readout", "rescale"):
            if getattr(args, name) is not None:
                option = name.replace("_", "-")
                raise InputError(f"--{option} has no effect on the exact backend. Add --backend aer.")
    return args


def _build(kinds: Sequence[str]) -> ArgumentParser:
    parser = _Parser(
        prog="rholink",
        description="Hybrid quantum machine learning for radio sensing and communication.",
        epilog="Start with `rholink simulate`. Each command has its own --help.",
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add(choices: Any, command: str, job: str, **defaults: str) -> ArgumentParser:
        added = choices.add_parser(command.split()[-1], help=job, description=f"{job[0].upper()}{job[1:]}.")
        added.set_defaults(command=command, **defaults)
        added.add_argument(
            "--out", type=_path, metavar="DIR", help="run folder (default: a new one in runs/)"
        )
        added.add_argument(
            "--seed", type=whole_number(0, _MAX_SEED), default=0, metavar="N", help="(default: 0)"
        )
        added.add_argument("--json", action="store_true", help="print results.json in place of the table")
        return added

    def add_family(name: str, job: str) -> Any:
        family = commands.add_parser(name, help=job, description=f"{job.capitalize()}.")
        return family.add_subparsers(title="models", metavar="MODEL", required=True)

    simulate = add(commands, "simulate", "take the tour: both models, noise on Aer, theory and one report")
    _add_data(simulate, _TABLE)
    sensing.add_data_options(simulate)
    _add_sampling(simulate.add_argument_group("runs on Aer"), noise=TOUR_NOISE)
    simulate.set_defaults(backend="aer", shots=DEFAULT_SHOTS)

    train = add_family("train", "train one model")
    train_sensing = add(train, "train sensing", "train a quantum classifier on a table", kind="sensing")
    _add_data(train_sensing, _TABLE)
    sensing.add_train_options(train_sensing)
    train_link = add(train, "train transcoder", "train a quantum link for images", kind="transcoder")
    _add_data(train_link, _IMAGES, name="IMAGES")
    transcoding.add_train_options(train_link)

    search = add(commands, "search", "search for the best circuit for a table, and save it", kind="sensing")
    _add_data(search, _TABLE)
    sensing.add_search_options(search)

    compare = add_family("compare", "compare quantum and classical models")
    versus = add(compare, "compare sensing", "plot accuracy against training rows, by model", kind="sensing")
    _add_data(versus, _TABLE)
    sensing.add_compare_options(versus)
    links = add(
        compare, "compare transcoder", "run the paper's experiments, and count copies", kind="transcoder"
    )
    _add_data(links, _IMAGES, name="IMAGES")
    transcoding.add_compare_options(links)

    evaluate = add(commands, "evaluate", "score a saved model on any backend")
    predict = add(commands, "predict", "label a table's rows, or send images through the link")
    meaning = f"{_MODEL} (default on IBM: both of those)"
    evaluate.add_argument("model", type=_path, nargs="?", metavar="MODEL", help=meaning)
    predict.add_argument("model", type=_path, metavar="MODEL", help=_MODEL)
    for command in (evaluate, predict):
        group = command.add_argument_group("where circuits run")
        group.add_argument("--backend", choices=BACKEND_NAMES, default="exact", help="(default: exact)")
        _add_sampling(group, shots=f"{DEFAULT_SHOTS}; on IBM, {ibm.DEVICE_SHOTS}")
        group.add_argument("--correct-readout", action=BooleanOptionalAction, help="(default: on IBM only)")
        group.add_argument("--rescale", type=float, metavar="E", help="undo depolarizing of this fitted ε")
        group.add_argument(
            "--samples", type=whole_number(1), metavar="N", help="use a seeded, stratified subset"
        )
    ibm.add_options(predict)
    on_device = ibm.add_options(evaluate)
    if "sensing" in kinds:
        meaning = "measure this many training rows too, and refit a sensing model's head to them"
        on_device.add_argument("--refit", type=whole_number(1), metavar="ROWS", help=meaning)
    _add_data(evaluate, "a table or images (default: the model's own test set)")
    predict.add_argument("input", type=_path, metavar="INPUT", help="a table or images")
    for kind in kinds:
        _OPTIONS[kind].add_evaluate_options(evaluate)
        _OPTIONS[kind].add_predict_options(predict)

    study = add(commands, "noise", "hold noise models against depolarizing theory")
    study.add_argument("model", type=_path, nargs="?", metavar="MODEL", help=_MODEL)
    _add_data(study, "a table or images (default: the model's own test set)")
    noise.add_options(study)
    _add_jobs(commands)
    return parser


def _add_jobs(commands: Any) -> None:
    def add(choices: Any, name: str, action: str, job: str) -> ArgumentParser:
        added = choices.add_parser(name, help=job, description=f"{job[0].upper()}{job[1:]}.")
        added.set_defaults(command=f"jobs {action}", action=action)
        added.add_argument("--json", action="store_true", default=SUPPRESS, help="print JSON")
        return added

    jobs = add(commands, "jobs", "list", "list, resume and cancel IBM jobs")
    jobs.set_defaults(json=False)
    actions = jobs.add_subparsers(title="actions", metavar="ACTION")
    add(actions, "list", "list", "list all jobs as last seen (the default)")
    resume = add(actions, "resume", "resume", "wait for jobs, and collect their shots")
    resume.add_argument("ids", nargs="*", metavar="ID", help="(default: all open jobs)")
    cancel = add(actions, "cancel", "cancel", "cancel jobs")
    cancel.add_argument("ids", nargs="*", metavar="ID")
    cancel.add_argument("--all", action="store_true", help="all open jobs")


def _add_data(parser: ArgumentParser, meaning: str, *, name: str = "DATA") -> None:
    parser.add_argument("data", type=_path, nargs="?", metavar=name, help=meaning)


def _add_sampling(group: Any, *, noise: str | None = None, shots: object = DEFAULT_SHOTS) -> None:
    meaning = f"such as depolarizing:0.01, readout:0.02 or fake_fez (default: {noise or 'none'})"
    group.add_argument("--noise", metavar="NAME", default=noise, help=meaning)
    meaning = f"for each row and measurement setting (default: {shots})"
    group.add_argument("--shots", type=whole_number(1), metavar="N", help=meaning)


def _path(text: str) -> Path:
    if not text:  # An unset shell variable would otherwise name the current folder.
        raise ArgumentTypeError("the path is empty")
    return Path(text)
