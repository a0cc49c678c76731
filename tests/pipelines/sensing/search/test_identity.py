"""A stored study is found again by a later release, whose settings have other fields and defaults."""

import json
import re
import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rholink.pipelines.cli import main
from rholink.pipelines.cli import search as cli_search
from rholink.pipelines.cli.parser import parse
from rholink.pipelines.data.source import load_split
from rholink.pipelines.runs import Run
from rholink.pipelines.sensing import workflows
from rholink.pipelines.sensing.search import identity
from rholink.pipelines.sensing.search.settings import SearchSettings, Space
from rholink.pipelines.sensing.search.storage import open_storage
from rholink.pipelines.sensing.search.study import run_study
from rholink.pipelines.sensing.settings import QNNRecipe, WorkerSettings
from rholink.pipelines.sensing.workers import Workers
from rholink.pipelines.sensing.workflows import run_search
from rholink.pipelines.settings import DataSource
from rholink.quantum.errors import InputError

HERE = Path(__file__).parent
CHOSEN = {"space": Space(qubits=(2, 4), layers=(1, 2)), "recipe": QNNRecipe(epochs=9), "first_rung": 1}
USUAL_IN_FORMAT_1 = {
    f"space.{name}": identity._FORMAT_1[f"space.{name}"]
    for name in ("learning_rate", "angle_scale", "input_noise")
}


@dataclass(frozen=True, kw_only=True)
class LaterSettings(SearchSettings):
    added: int = 7
    calibrated: bool = False
    max_rows: int | None = 20
    space: Space = field(default_factory=lambda: Space(input_noise=(0.0, 0.1)))


def stored(place):
    with open_storage(place, "any") as storage:
        return {each.study_name: each.user_attrs for each in storage.get_all_studies()}


def later(**more):
    return LaterSettings(
        **CHOSEN | {"space": replace(LaterSettings().space, qubits=(2, 4), layers=(1, 2))} | more
    )


def test_an_unfinished_run_folder_of_format_1_resumes_with_all_its_trials(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(HERE / "unfinished-format-1", tmp_path / "work"))
    journal = Path("run/study.journal")
    before = journal.read_bytes()
    logs = [json.loads(line) for line in before.splitlines()]
    ended = {log["trial_id"]: log["user_attr"]["outcome"] for log in logs if "user_attr" in log}
    options = "--qubits 2:3 --layers 1 --epochs 9 --trials 5 --members 1 --workers 1 --device fake_manila"
    assert main(f"search table.csv --out run {options} --shots 64".split()) == 0
    trials = json.loads(Path("run/results.json").read_text())["search"]["trials"]
    assert len(ended) == 3 and len(trials) == 5 and journal.read_bytes().startswith(before)
    assert all(outcome.items() <= trials[number].items() for number, outcome in ended.items())
    (attributes,) = stored(journal).values()
    assert attributes["rholink"]["format"] == 3 and attributes["rholink"]["settings"]["recipe.epochs"] == 9


def test_a_study_of_format_1_keeps_a_feature_that_is_now_an_identifier(tmp_path):
    folder = shutil.copytree(HERE / "unfinished-format-1", tmp_path / "work")
    table = folder / "table.csv"
    table.write_text(table.read_text().replace("a,b,c,", "a,day,c,"))
    options = "--qubits 2:3 --layers 1 --epochs 9 --members 1 --workers 1 --device fake_manila --shots 64"
    settings = cli_search._settings(parse(["search", str(table), "--trials=3", *options.split()]))
    for _ in range(2):  # The first of these migrates it.
        result = run_search(
            DataSource(data=table), settings, Run(folder / "run"), pool=WorkerSettings(workers=1)
        )
        assert result.model.features == ["a", "day", "c"] and "began with 'day'" in str(result)
    assert len(stored(folder / "run/study.journal")) == 1


@pytest.mark.parametrize("kind", ["journal", "postgresql"])
@pytest.mark.parametrize("version", [1, 2])
def test_added_settings_and_changed_defaults_orphan_no_study(
    split, tmp_path, monkeypatch, request, kind, version
):
    place, seed = (
        tmp_path / "study.journal" if kind == "journal" else request.getfixturevalue(kind),
        10 + version,
    )
    settings = SearchSettings(**CHOSEN, trials=2, seed=seed)
    with monkeypatch.context() as earlier:
        if version == 1:
            settings = identity._with_values(settings, identity._BEFORE_FORMAT_3 | USUAL_IN_FORMAT_1)
            earlier.setattr("rholink.pipelines.sensing.search.study.store_settings", lambda *_: None)
        first = run_study(split.train, settings, Workers(), storage=place)
    names = stored(place).keys()
    monkeypatch.setattr(identity, "SearchSettings", LaterSettings)
    for trials in (3, 4):  # The first of these migrates a study of format 1.
        study = run_study(split.train, later(trials=trials, seed=seed), Workers(), storage=place)
        assert study.records[:2] == first.records and len(study.records) == trials
        assert study.settings.calibrated and study.settings.space == first.settings.space
        assert len(study.data.train.targets) == len(first.data.train.targets) > 20
    assert stored(place).keys() == names
    assert all(attributes["rholink"]["format"] == 3 for attributes in stored(place).values())


@pytest.mark.parametrize("other", [{"added": 8}, {"max_rows": 30}, {"first_rung": 3}])
def test_other_choices_never_join_a_study(split, tmp_path, monkeypatch, other):
    journal = tmp_path / "study.journal"
    run_study(split.train, SearchSettings(**CHOSEN, seconds=1e-9), Workers(), storage=journal)
    monkeypatch.setattr(identity, "SearchSettings", LaterSettings)
    with pytest.raises(InputError, match="other data or settings"):
        run_study(split.train, later(**other), Workers(), storage=journal)


def test_a_study_of_a_newer_format_is_refused(split, tmp_path):
    journal, settings = tmp_path / "study.journal", SearchSettings(**CHOSEN, seconds=1e-9)
    run_study(split.train, settings, Workers(), storage=journal)
    journal.write_text(journal.read_text().replace('"format":3', '"format":4'))
    with pytest.raises(InputError, match="Upgrade rholink"):
        run_study(split.train, settings, Workers(), storage=journal)


def test_a_search_without_the_parts_of_format_3_is_another_study(split, tmp_path):
    spaces = [Space(), Space(waves=(0, 0)), Space(heads=()), Space(scatter_noise=(0.0, 0.0))]
    for number, first in enumerate(spaces):
        journal = tmp_path / f"{number}.journal"
        run_study(split.train, SearchSettings(space=first, seconds=1e-9), Workers(), storage=journal)
        other = SearchSettings(space=spaces[number - 1], seconds=1e-9)
        with pytest.raises(InputError, match="other data or settings"):
            run_study(split.train, other, Workers(), storage=journal)


def test_a_study_of_format_2_keeps_a_mark_that_it_took_for_a_reading(table, tmp_path):
    frame, journal = pd.read_csv(table), tmp_path / "study.journal"
    frame[list("abcd")] = np.where(frame[list("abcd")] < 0, 100, frame[list("abcd")] - 60)
    frame.to_csv(path := tmp_path / "scans.csv", index=False)
    now, rows = SearchSettings(seconds=1e-9), load_split(path, missing="none").train
    run_study(rows, identity._with_values(now, identity._BEFORE_FORMAT_3), Workers(), storage=journal)
    text = re.sub(r'"chosen":\[.*?]', '"chosen":[]', journal.read_text())
    journal.write_text(text.replace('format":3', 'format":2'))
    assert load_split(path).train.missing == "100"
    resumed = workflows._split_to_search(DataSource(data=path), now, journal)
    assert run_study(resumed.train, now, Workers(), storage=journal).settings.space.heads == ()
    assert resumed.train.features.max() == 100 and "began with 100 as a reading" in resumed.facts.notes[0]
