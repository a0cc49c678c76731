import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import optuna
import psutil
import pytest
from optuna.storages.journal import JournalFileBackend

from rholink.pipelines.cli import main
from rholink.pipelines.sensing.search.costs import two_qubit_gates
from rholink.pipelines.sensing.search.settings import PAPER_SEARCH, SearchSettings, Space
from rholink.pipelines.sensing.search.study import run_study
from rholink.pipelines.sensing.search.trial import TrialData
from rholink.pipelines.sensing.settings import QNNArchitecture, QNNRecipe
from rholink.pipelines.sensing.workers import Workers, open_workers
from rholink.quantum.errors import InputError

SPACE = Space(qubits=(2, 4), layers=(1, 2))
SMALL = SearchSettings(space=SPACE, recipe=QNNRecipe(epochs=9), first_rung=1, trials=8)


def outcomes(study):
    return [(record.number, record.state, record.candidate, record.curve) for record in study.records]


def journal_trials(path):
    storage = optuna.storages.JournalStorage(JournalFileBackend(str(path)))
    return optuna.load_study(study_name=None, storage=storage).trials


def test_a_seed_gives_one_study_whatever_the_workers(split):
    settings = replace(SMALL, trials=24, seed=1)
    with open_workers(2) as workers:
        together = run_study(split.train, settings, workers)
    alone, other = (run_study(split.train, replace(settings, seed=seed), Workers()) for seed in (1, 2))
    assert outcomes(together) == outcomes(alone) != outcomes(other)
    assert {record.state for record in alone.records} == {"complete", "pruned"}


def test_the_papers_fraction_is_129_rows():
    from rholink.pipelines.data.source import load_split

    data = TrialData.of(load_split(None).train, PAPER_SEARCH)
    assert (len(data.train.targets), data.validation_sessions) == (129, ["4"])


def test_a_study_grows_without_replaying_and_refuses_other_data_or_settings(split, tmp_path):
    journal = tmp_path / "study.journal"
    first = run_study(split.train, SMALL, Workers(), storage=journal)
    longer = run_study(split.train, replace(SMALL, trials=16), Workers(), storage=journal)
    assert longer.records[:8] == first.records
    assert len({record.candidate.recipe.learning_rate for record in longer.records}) == 16
    for train, settings in [(split.test, SMALL), (split.train, replace(SMALL, recipe=QNNRecipe(epochs=8)))]:
        with pytest.raises(InputError, match="other data or settings"):
            run_study(train, settings, Workers(), storage=journal)


def test_a_study_saved_in_format_1_resumes_whole(split, tmp_path):
    journal = Path(shutil.copy(Path(__file__).with_name("format-1.journal"), tmp_path))
    saved = journal_trials(journal)
    resumed = run_study(split.train, replace(SMALL, trials=4), Workers(), storage=journal)
    assert len(saved) == 3 and len(resumed.records) == 4
    assert [dict(record.curve) for record in resumed.records[:3]] == [t.intermediate_values for t in saved]


def test_a_journal_cut_at_any_byte_resumes(split, tmp_path):
    journal, settings = tmp_path / "study.journal", replace(SMALL, trials=3)
    whole = run_study(split.train, settings, Workers(), storage=journal)
    data = journal.read_bytes()
    for length in range(5, len(data), len(data) // 30):
        journal.write_bytes(data[:length])
        resumed = run_study(split.train, settings, Workers(), storage=journal)
        assert [trial.number for trial in journal_trials(journal) if trial.state.is_finished()] == [0, 1, 2]
        assert outcomes(resumed) == outcomes(whole)


def test_a_search_cut_off_after_any_kind_of_record_ends_as_an_unbroken_one(split, tmp_path):
    space = replace(SPACE, ansatzes=("mps", "s2d"), embeddings=("angle",), qubits=(2, 3), layers=(1, 1))
    journal, settings = tmp_path / "study.journal", replace(SMALL, space=space, trials=22)
    whole = run_study(split.train, settings, Workers(), storage=journal)
    lines = journal.read_bytes().splitlines(keepends=True)

    def last(words, then=b""):
        return max(end for end in range(1, len(lines)) if words in lines[end - 1] and then in lines[end])

    cuts = {
        "inside a random draw": 5,
        "after asking": last(b"datetime_start"),
        "inside a draw of TPE": last(b'"qubits"'),
        "after a loss": last(b"intermediate_value", then=b"completed_rung"),
        "before a promotion": last(b"completed_rung", then=b'"leg"'),
        "before a pruning": last(b"completed_rung", then=b'"pruned"'),
        "before an end": last(b'"pruned"'),
        "half way": len(lines) // 2,
    }
    for where, end in cuts.items():
        journal.write_bytes(b"".join(lines[:end]))
        assert outcomes(run_study(split.train, settings, Workers(), storage=journal)) == outcomes(whole), (
            where
        )


def test_unfinished_trials_of_format_1_run_to_their_end(split, tmp_path):
    journal = tmp_path / "study.journal"
    lines = Path(__file__).with_name("format-1.journal").read_bytes().splitlines(keepends=True)
    journal.write_bytes(b"".join(lines[:-4]))
    saved = journal_trials(journal)
    assert not all(trial.state.is_finished() for trial in saved)
    run_study(split.train, replace(SMALL, trials=3), Workers(), storage=journal)
    for old, new in zip(saved, journal_trials(journal), strict=True):
        assert new.state.is_finished() and new.params == old.params
        assert old.intermediate_values.items() <= new.intermediate_values.items()


def test_a_diverging_trial_fails_alone(split):
    settings = replace(SMALL, space=replace(SPACE, learning_rate=(1e-8, 1e30)), trials=14)
    study = run_study(split.train, settings, Workers())
    assert len(study.records) == 14 and {"diverged", "complete"} <= {record.state for record in study.records}


def test_the_time_limit_ends_the_trials(split):
    study = run_study(split.train, replace(SMALL, seconds=1e-9), Workers())
    with pytest.raises(InputError, match="more time"):
        study.ranking()


def test_no_trial_over_the_cap_is_trained(split):
    study = run_study(split.train, replace(SMALL, max_two_qubit_gates=3, device="fake_manila"), Workers())
    trained = [record for record in study.records if record.state != "refused"]
    assert len(trained) == 8 < len(study.records)
    assert max(two_qubit_gates(record.candidate.architecture, "fake_manila") for record in trained) <= 3


def test_a_cap_that_nothing_meets_is_refused_at_once(split):
    settings = replace(SMALL, space=Space(ansatzes=("mps",)), max_two_qubit_gates=3, device="fake_manila")
    with pytest.raises(InputError, match="needs 4 two-qubit gates"):
        run_study(split.train, settings, Workers())


def test_gates_are_counted_after_routing():
    # The device is a line of five qubits: a staircase fits it, and a ring does not.
    line, ring, wide = (
        QNNArchitecture(ansatz=name, qubits=n) for name, n in [("mps", 5), ("basic", 5), ("mps", 6)]
    )
    assert two_qubit_gates(line, "fake_manila") == 4 and two_qubit_gates(ring, "fake_manila") > 5
    assert two_qubit_gates(wide, "fake_manila") is None


def test_the_same_command_resumes_after_sigkill(table, tmp_path):
    words = f"search {table} --out {tmp_path} --trials 40 --epochs 27 --qubits 2:3 --workers 2 --members 2"
    words += " --device fake_manila"
    journal = tmp_path / "study.journal"
    script = "import sys; from rholink.pipelines.cli import main; main(sys.argv[1:])"
    with subprocess.Popen([sys.executable, "-c", script, *words.split()]) as process:
        while not journal.exists() or journal.read_bytes().count(b"outcome") < 6:
            assert process.poll() is None
            time.sleep(0.005)
        children = psutil.Process(process.pid).children(recursive=True)
        os.kill(process.pid, signal.SIGKILL)
    before = journal_trials(journal)
    assert main([*words.split(), "--workers", "1"]) == 0  # New workers would take most of the time.
    after = journal_trials(journal)
    assert len(after) == 40 and all(trial.state.is_finished() for trial in after)
    for old, new in zip(before, after, strict=False):
        assert old == new if old.state.is_finished() else old.params.items() <= new.params.items()
    assert not all(trial.state.is_finished() for trial in before)
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in psutil.wait_procs(children, timeout=1)[1])
