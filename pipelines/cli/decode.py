"""`rholink decode`."""

from argparse import ArgumentParser, Namespace

from rholink.pipelines.runs import Run
from rholink.pipelines.transcoding.settings import BIT_ORDERS

from .command import Command, Shown
from .options import Options, path


def _add_options(parser: ArgumentParser) -> None:
    parser.add_argument("export", type=path, metavar="EXPORT", help="the folder that `rholink export` wrote")
    parser.add_argument(
        "counts", type=path, metavar="COUNTS", help="JSON Lines, with each circuit's id and counts"
    )
    meaning = "whether bit 0 is an outcome's last character, as in Qiskit, or its first"
    options = Options(parser, "counts")
    options.add(
        "--bit-order", None, None, meaning, choices=BIT_ORDERS, default=BIT_ORDERS[0], usual=BIT_ORDERS[0]
    )


def _run(args: Namespace, run: Run) -> Shown:
    from rholink.pipelines.transcoding.export import Export
    from rholink.pipelines.transcoding.views import prediction

    return Shown(Export(args.export).deliver(args.counts, run, bit_order=args.bit_order), prediction)


COMMAND = Command("decode", "turn an export's counts, measured elsewhere, into pictures", _add_options, _run)
