"""Synthetic phone photographs of held-out digits, and how many of them a model reads.

python -m benchmarks.handwriting photos [--mnist FOLDER] [--model digits] [--count 20]
"""

from argparse import ArgumentParser
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageChops, ImageDraw, ImageFilter
from scipy.ndimage import distance_transform_edt
from skimage.morphology import skeletonize

from rholink.pipelines import Transcoder, load_model
from rholink.pipelines.data.images import builtin_digits, read_images

Digit = NDArray[np.float32]
Random = np.random.Generator
Size = tuple[int, int]
_BICUBIC = Image.Resampling.BICUBIC


def notebook(digit: Digit, random: Random) -> Image.Image:
    """A ballpoint on ruled paper with a margin, seen at an angle, and sharpened as phones do."""
    size = width, height = 2000, 1500
    page = Image.new("RGB", size, (244, 240, 226))
    lines = ImageDraw.Draw(page)
    for row in range(40, height, random.integers(90, 200)):
        lines.line([0, row, width, row], (140, 170, 215), 3)
    lines.line([180, 0, 180, height], (220, 110, 120), 3)
    pen = ImageChops.multiply(_pen(digit, size, 0.005, random), _blotches(size, 40, 0.65, random))
    page.paste((25, 35, 120), mask=pen)
    corners = np.array([0, 0, 0, height, width, height, width, 0]) + random.uniform(-70, 70, 8)
    page = page.transform(size, Image.Transform.QUAD, corners.tolist(), _BICUBIC, fillcolor=(70, 55, 45))
    return _lit(page, 0.6, random).filter(ImageFilter.UnsharpMask(3, 80))


def marker(digit: Digit, random: Random) -> Image.Image:
    """The digit's own strokes in felt pen on tinted paper, under the shadow of a hand, out of focus."""
    size = 1200, 1600
    page = Image.new("RGB", size, tuple(random.integers([215, 200, 150], 256)))
    page.paste(tuple(random.integers(10, 70, 3)), mask=_placed(_grey(digit), size, random))
    shadow, corner = Image.new("L", (120, 160), 255), random.uniform(-30, 100, 2)
    ImageDraw.Draw(shadow).ellipse([*corner, *(corner + random.uniform(50, 110, 2))], 150)
    shadow = shadow.filter(ImageFilter.GaussianBlur(3)).resize(size, _BICUBIC)
    return _lit(ImageChops.multiply(page, shadow.convert("RGB")), 0.75, random).filter(ImageFilter.BoxBlur(4))


def pencil(digit: Digit, random: Random) -> Image.Image:
    """A grainy pencil on a specked sheet, which lies askew on a patterned table."""
    sheet = Image.new("RGBA", (1100, 950), (235, 235, 238, 255))
    for spot in random.uniform(0, 1000, (12, 2)):
        ImageDraw.Draw(sheet).ellipse([*spot, *(spot + random.uniform(2, 7))], (110, 100, 90))
    grain = _blotches(sheet.size, 400, 0.45, random)
    sheet.paste((70, 70, 75, 255), mask=ImageChops.multiply(_pen(digit, sheet.size, 0.007, random), grain))
    sheet = sheet.rotate(random.uniform(-8, 8), _BICUBIC, expand=True)
    table = Image.open(str(files("skimage") / "data" / "gravel.png")).resize((1600, 1200)).convert("RGB")
    table = ImageChops.multiply(table, Image.new("RGB", table.size, (200, 140, 90)))
    table.paste(sheet, (int(random.integers(0, 400)), int(random.integers(0, 120))), sheet)
    return _lit(table, 0.65, random)


def squared(digit: Digit, random: Random) -> Image.Image:
    """A fine black pen on squared paper, in dim light."""
    size = width, height = 1600, 1200
    page = Image.new("RGB", size, (165, 155, 135))
    for place in range(0, width, random.integers(50, 110)):
        ImageDraw.Draw(page).line([place, 0, place, height], (115, 120, 125), 2)
        ImageDraw.Draw(page).line([0, place, width, place], (115, 120, 125), 2)
    page.paste((25, 25, 25), mask=_pen(digit, size, 0.004, random))
    return _lit(page.rotate(random.uniform(-6, 6), _BICUBIC, fillcolor=(160, 150, 130)), 0.5, random)


def chalk(digit: Digit, random: Random) -> Image.Image:
    """Light on a smeared green board."""
    size = 1600, 1200
    board = Image.new("RGB", size, (95, 115, 105))
    board.paste((35, 65, 50), mask=_blotches(size, 12, 0.6, random))
    grain = _blotches(size, 500, 0.4, random)
    board.paste((240, 240, 235), mask=ImageChops.multiply(_pen(digit, size, 0.016, random), grain))
    return _lit(board, 0.7, random)


STYLES: dict[str, Callable[[Digit, Random], Image.Image]] = {
    style.__name__: style for style in (notebook, marker, pencil, squared, chalk)
}


def save_as_a_phone_does(photo: Image.Image, path: Path, random: Random) -> None:
    """With sensor noise, as a JPEG that lies on its side and has an EXIF tag to say so."""
    noisy = np.asarray(photo) + 5 * random.standard_normal((photo.height, photo.width, 1), np.float32)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.rot90(noisy.clip(0, 255).astype(np.uint8))).save(path, quality=75, exif=exif)


def _grey(values: NDArray) -> Image.Image:
    return Image.fromarray((255 * values).astype(np.uint8))


def _placed(stamp: Image.Image, size: Size, random: Random) -> Image.Image:
    side, mask = round(min(size) * random.uniform(0.25, 0.8)), Image.new("L", size)
    left, top = (int(random.integers(each - side)) for each in size)
    mask.paste(stamp.resize((side, side), _BICUBIC), (left, top))
    return mask


def _pen(digit: Digit, size: Size, width: float, random: Random) -> Image.Image:
    """Along the middle of the digit's strokes. `width` is about a share of the page's shorter side."""
    path = skeletonize(np.asarray(_grey(digit).resize((420, 420), _BICUBIC)) > 110)
    return _placed(_grey((420 * width + 0.5 - distance_transform_edt(~path)).clip(0, 1)), size, random)


def _blotches(size: Size, count: int, darkest: float, random: Random) -> Image.Image:
    return _grey(random.uniform(darkest, 1, (count, count))).resize(size, _BICUBIC)


def _lit(photo: Image.Image, darkest: float, random: Random) -> Image.Image:
    return ImageChops.multiply(photo, _blotches(photo.size, 3, darkest, random).convert("RGB"))


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--mnist", help="take MNIST's test digits, in place of the held-out built-in ones")
    parser.add_argument("--model", default="digits")
    parser.add_argument("--count", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    model = load_model(args.model)
    assert isinstance(model, Transcoder)
    read = (lambda size: read_images(args.mnist, size=size)) if args.mnist else builtin_digits
    held_out = model.unseen(read(size=model.architecture.size))
    for number, (name, style) in enumerate(STYLES.items()):
        random = np.random.default_rng([args.seed, number])
        digits = held_out.sample(args.count, int(random.integers(2**31)))
        for place, (digit, label) in enumerate(zip(digits.pixels[:, 0], digits.labels, strict=True)):
            save_as_a_phone_does(style(digit, random), args.folder / name / label / f"{place}.jpg", random)
        found = model.predict(args.folder / name, 0.5, seed=0)
        right = found.labels == found.sent.labels
        print(
            f"{name}: {right.sum()} of {len(right)} right; {found.unfamiliar.sum()} marked as unfamiliar, "
            f"{(right & found.unfamiliar).sum()} of them right; "
            f"{(~right & ~found.unfamiliar).sum()} wrong and unmarked"
        )


if __name__ == "__main__":
    main()
