"""The backend that a command line asks for."""

from argparse import Namespace

from rholink.hardware import get_backend
from rholink.hardware.registry import DEFAULT_SHOTS
from rholink.quantum.backend import Backend

from .ibm.options import DEVICE_SHOTS, backend_options, on_ibm


def backend_from(args: Namespace) -> Backend:
    """`args.backend` is a name, or the backend itself once a command has had its plan approved."""
    if not isinstance(args.backend, str):
        return args.backend
    options = backend_options(args) if on_ibm(args) else {"noise": args.noise}
    return get_backend(
        args.backend,
        shots=args.shots or (DEVICE_SHOTS if on_ibm(args) else DEFAULT_SHOTS),
        seed=args.seed,
        correct_readout=getattr(args, "correct_readout", None),
        rescale=getattr(args, "rescale", None),
        **options,
    )
