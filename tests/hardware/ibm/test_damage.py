"""A changed byte in a ledger changes no shot, and costs no job but its own."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch

from rholink.hardware.ibm.jobs import list_jobs, resume_jobs
from rholink.hardware.ibm.ledger import Ledger
from rholink.quantum.errors import InputError
from tests.hardware.ibm.programs import measure, request

FIXTURE = Path(__file__).with_name("ledger-format-1")


def damage(ledger, column, row, place=0.5):
    with closing(sqlite3.connect(ledger.file)) as database, database:
        query = f"SELECT CAST({column} AS BLOB) FROM jobs WHERE rowid = ?"
        data = bytearray(database.execute(query, [row]).fetchone()[0])
        data[int(place * len(data))] ^= 0x80
        database.execute(f"UPDATE jobs SET {column} = ? WHERE rowid = ?", [bytes(data), row])


def contents(ledger):
    return [(job, ledger.rows(job), ledger.shots(job), ledger.calibration(job)) for job in ledger.jobs()]


def test_any_changed_byte_leaves_the_same_jobs_or_a_clear_error(ibm):
    for seed in range(2):
        measure(request(seed=seed), shots=50)
    ledger, generator, errors = Ledger(), np.random.default_rng(0), 0
    whole, expected = ledger.file.read_bytes(), contents(ledger)
    headers = [page + byte for page in range(0, len(whole), 4096) for byte in range(12)]
    for place in [*range(110), *headers, *generator.choice(np.flatnonzero(list(whole)), 300)]:
        data = bytearray(whole)
        data[place] ^= 1 << generator.integers(8)
        ledger.file.write_bytes(data)
        try:
            assert contents(ledger) == expected
        except InputError as error:
            assert "damaged" in str(error) and str(ledger.file) in str(error)
            errors += 1
    assert errors > 50


def test_damaged_shots_stop_only_their_own_run_and_can_be_fetched_again(ibm):
    first, second = (measure(request(seed=seed)) for seed in range(2))
    damage(Ledger(), "shots", 1)
    for column in ("job", "angles"):
        damage(Ledger(), column, 2)
    with pytest.raises(InputError, match=r"damaged: the shots of job job-0 .*jobs resume job-0"):
        measure()
    assert torch.equal(measure(request(seed=1)), second)
    resume_jobs(["job-0"], progress=False)
    assert torch.equal(measure(), first) and len(ibm.jobs) == 2


@pytest.mark.parametrize("column", ["job", "angles", "shots"])
def test_damage_in_format_1_is_named_and_not_bought_again_unasked(ibm, tmp_path, column):
    for number, place in enumerate((0.2, 0.3, 0.4)):
        ledger = Ledger(shutil.copytree(FIXTURE, tmp_path / str(number)))
        damage(ledger, column, 2, place)
        with pytest.raises(InputError, match=r"is damaged: the \w+ of job"):
            measure(ledger=ledger.folder)
    assert len(list_jobs(ledger=ledger.folder)) == 2 and not ibm.jobs
    assert torch.equal(measure(ledger=ledger.folder, fresh=True), measure(ledger=ledger.folder))


def test_tables_of_another_format_are_damage(ibm, tmp_path):
    ledger = Ledger(shutil.copytree(FIXTURE, tmp_path / "old"))
    with closing(sqlite3.connect(ledger.file)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match=r"damaged.*format 2"):
        measure(ledger=ledger.folder)
