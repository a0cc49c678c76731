import json

import pytest

from rholink.pipelines.cli import main
from rholink.pipelines.data.images import load_image_split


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
