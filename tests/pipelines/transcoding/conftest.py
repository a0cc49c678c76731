import json

import pytest
from qiskit.quantum_info import random_quantum_channel

from rholink.pipelines import Architecture, Recipe, Transcoder
from rholink.pipelines.cli import main
from rholink.pipelines.data.images import load_image_split

SMALL = {"width": 8, "depths": (1,), "echo_subnets": 0}


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*argv):
        assert main([*map(str, argv), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture(scope="session")
def digits():
    return load_image_split(None, size=32, seed=0)[1]


@pytest.fixture(scope="session")
def analog(digits):
    shape = Architecture(observables=3, channel=random_quantum_channel(4, rank=2, seed=5), **SMALL)
    return Transcoder(shape, Recipe(epochs=1, copies=300)).fit(digits.take(range(8)))


@pytest.fixture(scope="session")
def coded(digits):
    shape = Architecture.coded(latent_size=16, bits=64, **SMALL)
    return Transcoder(shape, Recipe.coded(epochs=1, copies=256)).fit(digits.take(range(8)))


@pytest.fixture
def four_digits(digits):
    return digits.take(range(20, 24))
