"""The backend that a command line asks for."""

from argparse import Namespace

from rholink.hardware import get_backend
from rholink.hardware.registry import DEFAULT_SHOTS
from rholink.quantum.backend import Backend


def backend_from(args: Namespace) -> Backend:
    return get_backend(
        args.backend,
        noise=args.noise,
        shots=args.shots or DEFAULT_SHOTS,
        seed=args.seed,
        correct_readout=args.correct_readout,
        rescale=args.rescale,
    )
