import json
import os
import random
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load

from rholink.pipelines.files import public_name
from rholink.pipelines.models import load_model
from rholink.pipelines.storage import BUILTIN_FOLDER, FORMAT_VERSION, read_model, write_builtin, write_model
from rholink.quantum.errors import InputError

FIXTURES = Path(__file__).parent / "fixtures"
SETTINGS = {"classes": ["é", "<b>"], "scale": [0.1, 1e-30]}


@pytest.fixture
def folder(tmp_path):
    tied = torch.arange(6.0).reshape(2, 3)
    write_model(tmp_path / "model", "sensing", SETTINGS, {"a": tied, "b": tied.T})
    return tmp_path / "model"


def test_a_model_reads_back_from_its_folder_or_its_run(folder):
    for path in (folder, folder.parent):
        saved = read_model(path)
        assert (saved.kind, saved.settings) == ("sensing", SETTINGS)
        assert load(saved.weights)["b"].tolist() == [[0, 3], [1, 4], [2, 5]]


def test_a_model_names_no_folder_and_finds_data_that_moved_with_it_or_stayed(tmp_path):
    project, outside = tmp_path / "alice" / "project", tmp_path / "alice" / "elsewhere.csv"
    inside, twin = (project / f"02:00:5e:10:00:0{last}" / "beams.csv" for last in "21")
    for path in (inside, twin, outside):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    write_model(project / "run", "sensing", {"data": [inside, outside, inside.parent]}, {})
    text = (project / "run" / "model.json").read_text()
    assert "beams.csv" in text and not any(word in text for word in ("alice", "5e:10", tmp_path.name))
    moved = project.rename(tmp_path / "moved")
    there = moved / inside.relative_to(project)
    assert read_model(moved / "run").settings["data"] == [there, outside, there.parent]
    there.unlink()
    lost = read_model(moved / "run").settings["data"][0]
    assert lost.name == "beams.csv" and not lost.exists()


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("logs/02:00:5E:10:00:01", "[device]"),
        ("ap_02-00-5e-10-00-01.csv", "ap_[device].csv"),
        ("02005e100001.csv", "[device].csv"),
        ("202401311200.csv", "202401311200.csv"),
        ("2024-01-31-12-00-00.csv", "2024-01-31-12-00-00.csv"),
        (os.fsdecode(b"caf\xe9.csv"), "caf\ufffd.csv"),
    ],
)
def test_a_public_name_is_valid_text_without_an_address(name, shown):
    assert public_name(name) == shown


def test_changed_line_ends_do_no_harm(folder):
    path = folder / "model.json"
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert read_model(folder).settings == SETTINGS


@pytest.mark.parametrize("name", ["model.json", "weights.safetensors"])
def test_no_cut_or_flipped_bit_changes_a_model_unnoticed(folder, name):
    whole, original = (folder / name).read_bytes(), read_model(folder)
    generator = random.Random(0)
    for place in range(len(whole) - 1):
        flipped = bytearray(whole)
        flipped[place] ^= 1 << generator.randrange(8)
        for damaged in (whole[:place], flipped):
            (folder / name).write_bytes(damaged)
            try:
                assert read_model(folder) == original
            except InputError as error:
                assert "damaged" in str(error) or "Upgrade" in str(error)


def test_a_newer_format_missing_weights_and_no_model_are_named(folder):
    (folder / "weights.safetensors").unlink()
    with pytest.raises(InputError, match=r"weights\.safetensors is missing"):
        read_model(folder)
    (folder / "model.json").write_text(json.dumps({"format": FORMAT_VERSION + 1}))
    with pytest.raises(InputError, match=f"has format {FORMAT_VERSION + 1}"):
        read_model(folder)
    with pytest.raises(InputError, match="no model in"):
        read_model(folder / "nothing")


def test_saving_replaces_a_model_and_nothing_else(folder):
    write_model(folder, "transcoder", {}, {})
    assert read_model(folder).kind == "transcoder"
    assert list(folder.parent.iterdir()) == [folder]
    with pytest.raises(InputError, match="other than a model"):
        write_model(folder.parent, "sensing", {}, {})


def test_a_failed_save_keeps_the_earlier_model(folder, monkeypatch):
    def full_disk(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        write_model(folder, "transcoder", {}, {})
    assert read_model(folder).settings == SETTINGS
    assert list(folder.parent.iterdir()) == [folder]


def test_a_kill_between_the_two_renames_of_a_save_keeps_the_earlier_model(folder, monkeypatch):
    renames, rename = [], Path.rename

    def die_at_the_second(source, target):
        renames.append(target)
        if len(renames) > 1:
            raise SystemExit  # Again in the clean-up, which a killed process never reaches.
        return rename(source, target)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Path, "rename", die_at_the_second)
        write_model(folder, "transcoder", {}, {})
    assert not folder.exists()
    assert read_model(folder).settings == read_model(folder.parent).settings == SETTINGS
    write_model(folder, "transcoder", {}, {})
    assert read_model(folder).kind == "transcoder"


def test_the_built_in_models_stay_under_12_mb():
    assert sum(path.stat().st_size for path in BUILTIN_FOLDER.glob("*/*")) < 12_000_000


def test_a_model_for_the_package_is_small_and_forgets_no_training_image(tmp_path):
    write_builtin("digits", tmp_path / "small")
    whole, small = load_model("digits"), load_model(tmp_path / "small")
    assert (tmp_path / "small" / "weights.safetensors").stat().st_size < 1_700_000
    squares = np.random.default_rng(0).random((2, 32, 32)) ** 8
    pictures = [model.transmit(squares, 0.5, copies=np.inf).pictures for model in (whole, small)]
    np.testing.assert_allclose(*pictures, atol=0.02)

    small.save(tmp_path / "again")
    alone = load(read_model(tmp_path / "again").weights)
    for name in ("fingerprints", "sketches"):
        np.testing.assert_array_equal(getattr(small.learned, name), getattr(whole.learned, name))
        np.testing.assert_array_equal(alone[name], getattr(whole.learned, name))
    with pytest.raises(InputError, match="same images"):
        write_builtin(FIXTURES / "transcoder-format-1", tmp_path / "other")
