import hashlib
import struct
import zlib

import numpy as np
import pytest
from PIL import ExifTags, Image, PngImagePlugin

from benchmarks import photos
from rholink.pipelines.data.images import as_images, load_image_split, read_images
from rholink.quantum import InputError

ROWS, COLUMNS = np.indices((32, 32))
PICTURE = np.dstack([8 * ROWS, 8 * COLUMNS, 250 - 3 * ROWS - 4 * COLUMNS]).astype(np.uint8)
GREY = np.asarray(Image.fromarray(PICTURE).convert("L"))


def shown(images, index=0):
    return images.pixels[index].transpose(1, 2, 0) * 255


@pytest.mark.parametrize(
    ("mode", "suffix", "tolerance", "note"),
    [
        ("RGB", "png", 1e-3, ""),
        ("RGBA", "png", 1e-3, ""),
        ("P", "png", 20, "palette"),
        ("CMYK", "jpg", 6, "CMYK"),
    ],
)
def test_a_turned_picture_in_any_mode(tmp_path, mode, suffix, tolerance, note):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    path, image = tmp_path / f"a.{suffix}", Image.fromarray(np.rot90(PICTURE))
    (image.quantize() if mode == "P" else image.convert(mode)).save(path, exif=exif, quality=95)
    colour, grey = (read_images(path, size=32, channels=channels) for channels in (None, 1))
    np.testing.assert_allclose(shown(colour), PICTURE, atol=tolerance)
    np.testing.assert_allclose(shown(grey)[..., 0], GREY, atol=tolerance)
    assert note in colour.notes[-1] and "EXIF" in colour.notes[0]
    assert set(grey.notes) - set(colour.notes) == {"Converted from colour to grey: 1 image."}
    assert colour.fingerprints == grey.fingerprints


@pytest.mark.parametrize(("ink", "ground"), [((0, 0, 200), 255), ((255, 255, 0), 0)])
def test_coloured_ink_on_a_transparent_ground(tmp_path, ink, ground):
    image = Image.fromarray(np.dstack([np.full_like(PICTURE, ink), GREY]))
    image.save(tmp_path / "a.png")
    expected = Image.alpha_composite(Image.new("RGBA", (32, 32), (ground,) * 3), image).convert("RGB")
    np.testing.assert_allclose(shown(read_images(tmp_path, size=32, channels=3)), expected, atol=1)


@pytest.mark.parametrize("seed", range(20))
def test_resizing_agrees_with_pillow(seed):
    generator = np.random.default_rng(seed)
    height, width, size = generator.integers(5, 90, 3).tolist()
    stack = generator.random((2, 3, height, width), np.float32)
    rows, columns = (max(1, round(side * (size / max(height, width)))) for side in (height, width))
    top, left = (size - rows) // 2, (size - columns) // 2
    pixels = as_images(stack, size=size, channels=3).pixels[..., top : top + rows, left : left + columns]
    for image, channel in np.ndindex(2, 3):
        expected = Image.fromarray(stack[image, channel]).resize((columns, rows), Image.Resampling.BILINEAR)
        np.testing.assert_allclose(pixels[image, channel], expected, atol=1e-5)


def test_padding_takes_the_colour_of_the_border():
    wide = np.full((1, 10, 32, 3), (200, 30, 90), np.uint8)
    np.testing.assert_allclose(shown(as_images(wide, size=32, channels=3))[0, 0], (200, 30, 90), atol=1e-3)


def test_only_real_colour_makes_three_channels(tmp_path):
    for name in ("train/1.jpg", "test/1.jpg"):
        (tmp_path / name).parent.mkdir()
        Image.fromarray(GREY).convert("RGB").save(tmp_path / name)
    Image.fromarray(GREY.astype(np.uint16) * 257).save(tmp_path / "train" / "0.png")
    assert [part.channels for part in load_image_split(tmp_path, size=32, seed=0, channels=None)] == [1, 1]
    Image.fromarray(PICTURE).save(tmp_path / "test" / "2.png")
    train, test = load_image_split(tmp_path, size=32, seed=0, channels=None)
    np.testing.assert_allclose(shown(train), np.dstack([GREY] * 3), atol=1e-3)
    np.testing.assert_allclose(shown(test, 1), PICTURE, atol=1e-3)
    assert "Grey repeated in three channels: 1 image." in train.notes
    with pytest.raises(InputError, match="not 2"):
        read_images(tmp_path, size=32, channels=2)


def test_fingerprints_are_those_that_saved_models_hold(tmp_path):
    def fingerprint(array):
        return int.from_bytes(hashlib.sha256(array.tobytes()).digest()[:7])

    Image.fromarray(PICTURE).save(tmp_path / "a.png")
    assert read_images(tmp_path, size=8, channels=3).fingerprints == fingerprint(GREY)
    assert as_images([PICTURE.transpose(2, 0, 1)], size=8).fingerprints == fingerprint(PICTURE)
    assert as_images([GREY.astype(int)], size=8).fingerprints == fingerprint(GREY / np.float32(255))


def test_photo_crops_hold_out_whole_photographs(tmp_path):
    photos.main([str(tmp_path / "photos.npz"), "--count", "50"])
    train, test = load_image_split(tmp_path / "photos.npz", size=64, seed=0, channels=None)
    assert (train.pixels.shape, test.pixels.shape, test.labels) == ((40, 3, 64, 64), (10, 3, 64, 64), None)
    held_out = b"".join(Image.open(photo).convert("RGB").tobytes() for photo in photos.TEST_PHOTOS)
    for images, expected in ((train, False), (test, True)):
        first_rows = [shown(images, i)[0].round().astype(np.uint8).tobytes() for i in range(len(images))]
        assert {row in held_out for row in first_rows} == {expected}


def test_sixteen_bits_in_colour(tmp_path):
    """Pillow cannot write such a file."""
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in PICTURE.astype(np.uint16) * 257)
    with (tmp_path / "a.png").open("wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        PngImagePlugin.putchunk(file, b"IHDR", struct.pack(">2I5B", 32, 32, 16, 2, 0, 0, 0))
        PngImagePlugin.putchunk(file, b"IDAT", zlib.compress(rows))
        PngImagePlugin.putchunk(file, b"IEND")
    images = read_images(tmp_path, size=32, channels=None)
    np.testing.assert_allclose(shown(images), PICTURE, atol=1e-3)
    assert images.notes == ("Scaled from 16 bits: 1 image.",)
