"""What Bell pairs gain, by formula and as circuits: `python -m benchmarks.entanglement [MODEL] [IMAGES]`.

The formula and the circuits draw the channel's random Pauli operators from different seeds, so they agree
only within their errors. The two columns on Aer share one draw, and differ by the device's noise alone.
"""

import argparse
from dataclasses import replace

from rholink.hardware import get_backend
from rholink.pipelines import Transcoder, load_model
from rholink.pipelines.evaluation import run_stages
from rholink.pipelines.scores import PSNR
from rholink.pipelines.settings import EvaluationSettings
from rholink.pipelines.transcoding.results import Received
from rholink.pipelines.transcoding.sources import unseen_images

LINKS = {
    "Plain": {},
    "Entangled": {"entangled": True},
    "Dephased pairs": {"entangled": True, "dephase_pairs": True},
}


def cell(received: Received) -> str:
    """The PSNR, the bits that the symbols can carry, and the blocks that were not trusted."""
    facts = received.digital
    assert received.psnr and facts
    return f"{received.psnr.text(PSNR)}, {facts.left_bits:,.0f} bits, {facts.untrusted} untrusted"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default="digits-coded")
    parser.add_argument("data", nargs="?", help="default: the model's own test images")
    parser.add_argument("--samples", type=int, default=1000)
    parser.add_argument("--copies", type=int, nargs="+", default=[1024, 4096])
    parser.add_argument("--epsilon", type=float, default=0.9)
    args = parser.parse_args()
    model = load_model(args.model)
    assert isinstance(model, Transcoder)
    images = unseen_images(model, args.data).sample(args.samples, 0)
    backends = get_backend("aer"), get_backend("aer", noise="fake_fez")
    print(f"{len(images):,} images of {images.source}, ε = {args.epsilon}; all simulated")
    print("| Link | Copies | Formula | Aer | Aer under fake_fez |\n" + "|---" * 5 + "|")
    usual = EvaluationSettings(use="input", epsilon=args.epsilon)
    for copies in args.copies:
        for name, link in LINKS.items():
            settings = replace(usual, copies=copies, **link)
            formula = model.evaluation(images, settings).closed_form
            evaluation = model.evaluation(images, replace(settings, seed=settings.seed + 1))
            clean, noisy = (run_stages(evaluation, each).raw.summary for each in backends)
            assert isinstance(clean, Received) and isinstance(noisy, Received)
            print(f"| {name} | {copies:,} | {' | '.join(map(cell, (formula, clean, noisy)))} |", flush=True)


if __name__ == "__main__":
    main()
