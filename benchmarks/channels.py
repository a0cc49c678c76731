"""What the paper's method gains by training for its channel: `python -m benchmarks.channels MNIST`."""

import argparse
from itertools import product
from pathlib import Path

from rholink.pipelines import Architecture, Recipe, Transcoder, load_model
from rholink.pipelines.data.images import Images
from rholink.pipelines.scores import PSNR, Scores
from rholink.pipelines.transcoding.scores import score_images
from rholink.pipelines.transcoding.sources import training_split

CHANNELS = ("depolarizing", "dephasing", "amplitude-damping")
EPSILON = 0.7
# The copies that training sees, where None is the paper's exact values, and those that the scores use.
RECIPES = {None: (4096, 65_536), 4096: (4096,)}
# The model for depolarizing may do better if it is told another ε, so it gets the best of these.
ASSUMED = (0.0, 0.3, 0.5, 0.7, 0.9)
TUNING_IMAGES = 300


def trained(channel: str, recipe: Recipe, train: Images, folder: Path) -> Transcoder:
    """The paper's link at n = 8. A model that is already in the folder is used as it is."""
    if not (path := folder / f"{channel}-{recipe.epochs}-{recipe.copies or 'exact'}").exists():
        Transcoder(Architecture(latent_size=64, channel=channel), recipe).fit(train).save(path)
    model = load_model(path)
    assert isinstance(model, Transcoder)
    return model


def scored(model: Transcoder, images: Images, channel: str, copies: int, assumed: float = EPSILON) -> Scores:
    reception = model.transmit(
        images, EPSILON, channel=channel, copies=copies, assumed_epsilon=assumed, seed=0
    )
    return score_images(images, reception.squares, reception.labels, similarity=False)


def compared(own: Transcoder, usual: Transcoder, test: Images, tuning: Images, copies: int) -> list[str]:
    channel, key = own.architecture.channel, PSNR.key
    best = max(ASSUMED, key=lambda each: scored(usual, tuning, channel, copies, each).means()[key].value)
    matched = scored(own, test, channel, copies)
    cells = [channel, f"{copies:,}", matched.means()[key].text(PSNR)]
    for assumed in (EPSILON, best):
        rival = scored(usual, test, channel, copies, assumed)
        cells += [f"{rival.means()[key].text(PSNR)} at {assumed}", matched.minus(rival)[key].text(PSNR)]
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with MNIST's files, or mnist to download them")
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--models", type=Path, default=Path("runs/channels"), help="where models are kept")
    args = parser.parse_args()
    train, test = training_split(args.data, size=Architecture.size, channels=1, seed=0)
    tuning = train.sample(TUNING_IMAGES, 0)
    print(f"PSNR on {len(test):,} test images, sampled outcomes at ε = {EPSILON}, after {args.epochs} epochs")
    print("| Trained on | Channel | Copies | For it | For depolarizing | Gain | Told its best ε | Gain |")
    print("|---" * 8 + "|")
    for trained_copies, budgets in RECIPES.items():
        recipe = Recipe(epochs=args.epochs, copies=trained_copies)
        usual, *others = (trained(channel, recipe, train, args.models) for channel in CHANNELS)
        for model, copies in product(others, budgets):
            cells = [str(trained_copies or "exact values"), *compared(model, usual, test, tuning, copies)]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
