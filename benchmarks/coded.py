"""The digital link against `digits`, with and without Bell pairs: `python -m benchmarks.coded MNIST`."""

import argparse
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rholink.classical.coding.trellis_code import LEADING_BITS
from rholink.pipelines import Transcoder, load_model
from rholink.pipelines.data.images import Images
from rholink.pipelines.scores import ACCURACY, PSNR
from rholink.pipelines.transcoding.scores import score_images
from rholink.pipelines.transcoding.sources import unseen_images
from rholink.quantum.states.symbols import SymbolLink

TIMED_IMAGES = 100


class Case(NamedTuple):
    copies: int
    epsilon: float
    assumed: float
    entangled: bool = False


CASES = [
    Case(4096, 0.9, 0.9),
    Case(2048, 0.9, 0.9),
    Case(1024, 0.9, 0.9, entangled=True),
    Case(4096, 0.9, 0.9, entangled=True),
    *(Case(4096, epsilon, epsilon) for epsilon in (0.8, 0.5, 0.0)),
    *(Case(4096, epsilon, 0.9) for epsilon in (0.91, 0.93)),
    Case(4096, 0.9, 0.5),
]


def transcoder(name: str) -> Transcoder:
    model = load_model(name)
    assert isinstance(model, Transcoder)
    return model


def decoding_milliseconds(model: Transcoder, images: Images, case: Case) -> float:
    """CPU time for an image, from the received symbols to the picture."""
    symbols = model.encode(images, case.assumed, copies=case.copies, entangled=case.entangled)
    received = model.measure(symbols, case.epsilon, seed=0, entangled=case.entangled)
    start = time.process_time()
    model.decode(received, case.assumed, entangled=case.entangled)
    return 1000 * (time.process_time() - start) / len(images)


def row(coded: Transcoder, analog: Transcoder, images: Images, bits: np.ndarray, case: Case) -> list[str]:
    def send(model: Transcoder, entangled: bool = False) -> tuple:
        reception = model.transmit(
            images,
            case.epsilon,
            copies=case.copies,
            assumed_epsilon=case.assumed,
            entangled=entangled,
            seed=0,
        )
        means = score_images(images, reception.squares, reception.labels, similarity=False).means()
        return reception, f"{means[PSNR.key].text(PSNR)}, {means[ACCURACY.key].text(ACCURACY)}"

    reception, scores = send(coded, case.entangled)
    soft = reception.outcomes.values.numpy()
    leading = min(LEADING_BITS, (soft.shape[1] + 1) // 2)
    wrong = (soft[:, :leading] * bits[:, :leading] <= 0).any(axis=1)
    link = SymbolLink(coded.dimension, entangled=case.entangled)
    return [
        f"{case.copies:,}" + " with pairs" * case.entangled,
        f"{case.epsilon}" + f", taken for {case.assumed}" * (case.assumed != case.epsilon),
        f"{case.copies * link.capacity(case.epsilon):,.0f}",
        f"{link.usable_bits(case.epsilon, case.copies):,.0f}",
        f"{soft.shape[1]}",
        scores,
        f"{1 - reception.trusted.mean():.2%}",
        f"{(wrong & reception.trusted).mean():.2%}",
        f"{decoding_milliseconds(coded, images.sample(TIMED_IMAGES, 0), case):.1f}",
        "" if case.entangled else send(analog)[1],
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with MNIST's files, or mnist to download them")
    parser.add_argument("--model", default="digits-coded")
    parser.add_argument("--samples", type=int, help="score this many of the test images, in place of all")
    args = parser.parse_args()
    coded, analog = transcoder(args.model), transcoder("digits")
    images = unseen_images(coded, args.data)
    images = images.sample(args.samples, 0) if args.samples else images
    bits = coded.transmit(images, 0.0, seed=0).outcomes.values.numpy()  # A perfect channel gives them all.
    columns = ["Copies", "ε", "Capacity", "Limit", "Bits sent", args.model, "Untrusted", "Wrong, trusted"]
    columns += ["Decoding (ms)", "digits"]
    print(f"{len(images):,} test images, sampled outcomes in closed form, untrusted blocks included")
    print(f"| {' | '.join(columns)} |\n{'|---' * len(columns)}|")
    for case in CASES:
        print(f"| {' | '.join(row(coded, analog, images, bits, case))} |", flush=True)


if __name__ == "__main__":
    main()
