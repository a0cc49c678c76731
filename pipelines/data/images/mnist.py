"""Full MNIST, downloaded once into the user's cache folder."""

from pathlib import Path

import pooch
import requests

from rholink.quantum.errors import InputError

MIRRORS = (
    "https://ossci-datasets.s3.amazonaws.com/mnist/",
    "https://storage.googleapis.com/cvdf-datasets/mnist/",
)
SHA256 = {
    "train-images-idx3-ubyte.gz": "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
    "train-labels-idx1-ubyte.gz": "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
    "t10k-images-idx3-ubyte.gz": "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
    "t10k-labels-idx1-ubyte.gz": "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
}


def download_mnist() -> Path:
    """The folder with MNIST's four IDX files. A file appears there only once its checksum is right."""
    folder = Path(pooch.os_cache("rholink")) / "mnist"
    for mirror in MIRRORS:
        try:
            for name, digest in SHA256.items():
                pooch.retrieve(mirror + name, f"sha256:{digest}", fname=name, path=folder)
        except requests.HTTPError:
            cause = "the mirror refused it"
        except requests.RequestException:
            cause = "the connection failed"
        except ValueError:
            cause = "it came with a wrong checksum"
        else:
            return folder
    raise InputError(
        f"MNIST's {name} could not be downloaded: {cause}. Check the network, or name a folder that holds "
        "the four IDX files."
    )
