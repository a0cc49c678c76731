"""`rholink calibrate`."""

from argparse import ArgumentParser, Namespace

from rholink.pipelines.backends import BackendSettings
from rholink.pipelines.calibration.settings import MAX_PROBES, MIN_CIRCUITS, ProbeSettings
from rholink.pipelines.runs import Run
from rholink.quantum.errors import InputError

from .backends import add_account, add_patch, check_device
from .command import Command, Shown
from .options import MODEL, Options, path, refuse, updated, whole_number

_USUAL_MODEL = "poses"
_PROBING = ("model", "data", "probes", "shots", "qubits_of", "max_qpu_seconds", "dry_run", "instance")


def _add_options(parser: ArgumentParser) -> None:
    meaning = "a JSON Lines file of circuits and what --device measured"
    parser.add_argument("results", type=path, nargs="?", metavar="RESULTS", help=meaning)
    meaning = "a results file to score the fit on"
    Options(parser, "with RESULTS").add("--test", path, "FILE", meaning, usual="a fifth of RESULTS")
    probes = Options(parser, "or measure probes", ProbeSettings)
    probes.add("--backend", None, None, choices=["ibm"])
    probes.add("--model", path, "MODEL", f"whose circuits to probe: {MODEL}", usual=_USUAL_MODEL)
    probes.add("--data", path, "DATA", "a table or images to probe around", usual="the model's test set")
    probes.add("--probes", whole_number(MIN_CIRCUITS, MAX_PROBES), "N", "circuits")
    probes.add("--shots", whole_number(1), "N", "for each")
    add_patch(add_account(parser))


def _check(args: Namespace) -> None:
    if bool(args.results) == bool(args.backend):
        raise InputError("Give either RESULTS and their --device, or --backend ibm to measure probes.")
    if args.backend:
        check_device(args)
        refuse(args, ["test"], "goes with RESULTS. Leave it out.")
        return
    refuse(args, _PROBING, "applies to probes, and not to RESULTS. Leave it out.")
    if not args.device:
        raise InputError("Name the device that measured RESULTS, as in --device ibm_fez.")


def _run(args: Namespace, run: Run) -> Shown:
    from rholink.pipelines.calibration import views
    from rholink.pipelines.calibration.fitting import calibrate, save
    from rholink.pipelines.calibration.probing import probe_device
    from rholink.pipelines.device.plan import PlannedRun
    from rholink.pipelines.device.views import planned
    from rholink.pipelines.device.workload import open_probed

    if args.results:
        result = calibrate(args.results, args.device, test=args.test, seed=args.seed)
    else:
        workload = open_probed(args.model or _USUAL_MODEL, args.data)
        found = probe_device(workload, updated(ProbeSettings(), args), updated(BackendSettings(), args), run)
        if isinstance(found, PlannedRun):
            return Shown(found, planned)
        result = found
    save(result, run)
    return Shown(result, views)


COMMAND = Command(
    "calibrate", "fit a device's noise to circuits that it measured", _add_options, _run, _check
)
