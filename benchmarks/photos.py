"""Unlabelled colour crops of the photographs that scikit-image and scikit-learn ship.

python -m benchmarks.photos photos.npz
"""

from argparse import ArgumentParser
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from sklearn.decomposition import PCA

from rholink.pipelines.transcoding.scores import psnr

# Read as files, since `skimage.data` downloads what it misses. Of the stereo pair, only one view is used.
_SKIMAGE, _SKLEARN = files("skimage") / "data", files("sklearn") / "datasets" / "images"
TRAIN_PHOTOS = (
    _SKIMAGE / "astronaut.png",
    _SKIMAGE / "coffee.png",
    _SKIMAGE / "hubble_deep_field.jpg",
    _SKIMAGE / "ihc.png",
    _SKIMAGE / "motorcycle_left.png",
    _SKIMAGE / "retina.jpg",
    _SKIMAGE / "rocket.jpg",
    _SKLEARN / "flower.jpg",
)
TEST_PHOTOS = (_SKIMAGE / "chelsea.png", _SKLEARN / "china.jpg")

Crops = NDArray[np.uint8]


def photo_crops(size: int = 64, count: int = 10_000, seed: int = 0) -> tuple[Crops, Crops]:
    """`count` training and test crops `(crops, size, size, 3)`, equally many from each photograph.

    Two whole photographs of the ten are held out, so a fifth of the crops are for testing.
    """
    generator = np.random.default_rng(seed)
    photos = (*TRAIN_PHOTOS, *TEST_PHOTOS)
    crops = []
    for photo, share in zip(photos, np.array_split(range(count), len(photos)), strict=True):
        with photo.open("rb") as file:
            pixels = np.asarray(Image.open(file).convert("RGB"))
        windows = np.lib.stride_tricks.sliding_window_view(pixels, (size, size, 3))[:, :, 0]
        corners = generator.choice(windows.shape[0] * windows.shape[1], len(share), replace=False)
        crops.append(windows[np.unravel_index(corners, windows.shape[:2])])
    train, test = crops[: len(TRAIN_PHOTOS)], crops[len(TRAIN_PHOTOS) :]
    return generator.permutation(np.concatenate(train)), generator.permutation(np.concatenate(test))


def pca_psnr(train: Crops, test: Crops, components: int) -> float:
    """The test crops' mean PSNR from this many principal components of the training crops."""
    fitted, scored = (crops.reshape(len(crops), -1).astype(np.float32) / 255 for crops in (train, test))
    pca = PCA(components, random_state=0).fit(fitted)
    rebuilt = pca.inverse_transform(pca.transform(scored)).clip(0, 1)
    return float(psnr(scored.reshape(test.shape), rebuilt.reshape(test.shape)).mean())


def main(argv: Sequence[str] | None = None) -> None:
    parser = ArgumentParser(description="Writes crops of real photographs as an NPZ with x_train and x_test.")
    parser.add_argument("out", type=Path)
    parser.add_argument("--size", type=int, default=64)
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args(argv)
    train, test = photo_crops(args.size, args.count, args.seed)
    np.savez(args.out, x_train=train, x_test=test)
    for components in (16, 32):
        print(f"PCA with {components} numbers: {pca_psnr(train, test, components):.2f} dB")


if __name__ == "__main__":
    main()
