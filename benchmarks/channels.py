"""What the paper's method gains by training for its channel: `python -m benchmarks.channels MNIST`."""

import argparse
from pathlib import Path

from rholink.pipelines import Architecture, Recipe, Transcoder, load_model
from rholink.pipelines.data.images import Images
from rholink.pipelines.scores import PSNR, Scores
from rholink.pipelines.transcoding.scores import score_images
from rholink.pipelines.transcoding.sources import training_split

CHANNELS = ("depolarizing", "dephasing", "amplitude-damping")
EPSILON, COPIES = 0.7, 4096
# The model for depolarizing may do better if it is told another ε, so it gets the best of these too.
ASSUMED = (0.0, 0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
TUNING_IMAGES = 500


def trained(channel: str, train: Images, epochs: int, folder: Path) -> Transcoder:
    """The paper's link at n = 8. A model that is already in the folder is used as it is."""
    if not (path := folder / f"{channel}-{epochs}").exists():
        shape = Architecture(latent_size=64, channel=channel)
        Transcoder(shape, Recipe(epochs=epochs, copies=COPIES)).fit(train).save(path)
    model = load_model(path)
    assert isinstance(model, Transcoder)
    return model


def scored(model: Transcoder, images: Images, channel: str, assumed: float = EPSILON) -> Scores:
    reception = model.transmit(images, EPSILON, channel=channel, assumed_epsilon=assumed, seed=0)
    return score_images(images, reception.squares, reception.labels, similarity=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with MNIST's files, or mnist to download them")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument(
        "--models", type=Path, default=Path("runs/channels"), help="where the models are kept"
    )
    args = parser.parse_args()
    train, test = training_split(args.data, size=Architecture.size, channels=1, seed=0)
    usual, *others = (trained(channel, train, args.epochs, args.models) for channel in CHANNELS)
    tuning, key = train.sample(TUNING_IMAGES, 0), PSNR.key
    print(f"{len(test):,} test images, ε = {EPSILON}, {COPIES:,} copies, {args.epochs} epochs; PSNR in dB")
    print("| Channel | Trained for it | Trained for depolarizing | Gain | The same, told its best ε | Gain |")
    print("|---|---|---|---|---|---|")
    for channel, model in zip(CHANNELS[1:], others, strict=True):
        best = max((scored(usual, tuning, channel, each).means()[key].value, each) for each in ASSUMED)[1]
        own, cells = scored(model, test, channel), []
        for assumed in (EPSILON, best):
            rival = scored(usual, test, channel, assumed)
            cells += [f"{rival.means()[key].text(PSNR)} at {assumed}", own.minus(rival)[key].text(PSNR)]
        print(f"| {channel} | {own.means()[key].text(PSNR)} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
