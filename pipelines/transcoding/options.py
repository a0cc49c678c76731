"""The transcoder commands' own options."""

from argparse import ArgumentParser

from .settings import DEFAULT_EPSILON, Architecture, Recipe


def add_train_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("transcoder")
    for flag, letter, default, meaning in [
        (
            "--latent-size",
            "N",
            Architecture.latent_size,
            "numbers in a latent vector; the state has ⌈√N⌉ levels",
        ),
        ("--observables", "K", Architecture.observables, "expectation values that the receiver reads"),
        ("--epochs", "COUNT", Recipe.epochs, "passes over the training images"),
    ]:
        group.add_argument(
            flag, type=int, default=default, metavar=letter, help=f"{meaning} (default: {default})"
        )
    add_evaluate_options(parser)


def add_evaluate_options(parser: ArgumentParser) -> None:
    parser.add_argument_group("channel").add_argument(
        "--epsilon",
        type=float,
        default=DEFAULT_EPSILON,
        metavar="E",
        help=f"the channel's strength for the transcoder's scores and pictures (default: {DEFAULT_EPSILON})",
    )


def add_predict_options(parser: ArgumentParser) -> None:
    add_evaluate_options(parser)
