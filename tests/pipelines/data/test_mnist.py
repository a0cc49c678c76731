import gzip
import hashlib
import socket
import struct
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from threading import Thread

import numpy as np
import pytest
from PIL import Image

from rholink.pipelines.data.images import load_image_split, mnist, read_images
from rholink.quantum import InputError

REAL = Path(__file__).parents[4] / "shared" / "data" / "mnist"
REAL_SHA256 = dict(mnist.SHA256)
IMAGES = gzip.compress(struct.pack(">4I", 0x803, 2, 5, 5) + bytes(range(50)))
LABELS = gzip.compress(struct.pack(">2I", 0x801, 2) + bytes([7, 2]))


@pytest.fixture(autouse=True)
def mirror(tmp_path, monkeypatch):
    """The folder that the second of two local mirrors serves. The first has no files."""
    served = tmp_path / "served" / "second"
    served.mkdir(parents=True)
    contents = {name: IMAGES if "images" in name else LABELS for name in mnist.SHA256}
    for name, content in contents.items():
        (served / name).write_bytes(content)
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served.parent))
    address = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setattr(mnist, "MIRRORS", (f"{address}/first/", f"{address}/second/"))
    monkeypatch.setattr(mnist, "SHA256", {n: hashlib.sha256(c).hexdigest() for n, c in contents.items()})
    monkeypatch.setattr(mnist.pooch, "os_cache", lambda project: tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield served
    server.shutdown()
    server.server_close()


@pytest.mark.skipif(not REAL.is_dir(), reason="full MNIST is not beside this checkout")
def test_the_checksums_are_those_of_the_real_files():
    assert {f.name: hashlib.sha256(f.read_bytes()).hexdigest() for f in REAL.glob("*.gz")} == REAL_SHA256


def test_the_name_mnist_downloads_once(mirror, capsys):
    train, test = load_image_split("mnist", size=5, seed=0)
    assert train.labels.tolist() == test.labels.tolist() == ["7", "2"]
    assert capsys.readouterr().out == ""
    for file in mirror.iterdir():
        file.unlink()
    np.testing.assert_allclose(read_images("mnist", size=5).pixels.ravel() * 255, range(50), atol=1e-4)


def test_a_folder_of_that_name_comes_first(tmp_path):
    (tmp_path / "mnist").mkdir()
    Image.new("L", (5, 5)).save(tmp_path / "mnist" / "a.png")
    assert read_images("mnist", size=5).names.tolist() == ["a.png"]
    assert not (tmp_path / "cache").exists()


def test_a_damaged_copy_is_fetched_again():
    file = mnist.download_mnist() / "t10k-images-idx3-ubyte.gz"
    file.write_bytes(IMAGES[:-5])
    mnist.download_mnist()
    assert file.read_bytes() == IMAGES


def test_a_wrong_file_is_not_kept(mirror, tmp_path):
    (mirror / "train-images-idx3-ubyte.gz").write_bytes(IMAGES[:-5])
    with pytest.raises(InputError, match=r"train-images.* wrong checksum"):
        mnist.download_mnist()
    assert not any((tmp_path / "cache" / "mnist").iterdir())


def test_offline_the_error_names_the_cure(monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setattr(mnist, "MIRRORS", (f"http://127.0.0.1:{deaf.getsockname()[1]}/",))
        with pytest.raises(InputError, match=r"connection failed.* name a folder"):
            mnist.download_mnist()
