"""One budget for all copies of a backend, with headroom under the limit at which IBM stops a job."""

import copy
import itertools
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.base import clone

from rholink.hardware.ibm.errors import BudgetError, JobError
from rholink.hardware.ibm.ledger import Ledger
from rholink.pipelines import QNNClassifier
from rholink.quantum.errors import InputError
from tests.hardware.ibm.programs import backend, copy_in_process, measure, request, run_until_refused
from tests.hardware.ibm.stored import delayed

COPIES = [
    lambda sampler: sampler,
    copy.copy,
    copy.deepcopy,
    lambda sampler: pickle.loads(pickle.dumps(sampler)),
    lambda sampler: pickle.loads(pickle.dumps(clone(QNNClassifier(backend=sampler)))).backend,
]


@pytest.mark.parametrize("seed", range(3))
def test_no_mix_of_copies_passes_the_budget_or_shares_a_shot(ibm, context, seed):
    generator = np.random.default_rng(seed)
    budget = generator.uniform(9, 16)
    # The last device is so slow that IBM stops some jobs, and its bills come late.
    ibm.execution_seconds, ibm.pending_bills = (0.00035, 0.0005, 0.002)[seed], 3 * seed
    sampler, answers = backend(max_qpu_seconds=budget, device="ibm_guadalupe"), context.SimpleQueue()
    given = dict(os.environ), answers, pickle.dumps(sampler), seed == 1
    process = context.Process(target=copy_in_process, args=given)
    process.start()
    with ThreadPoolExecutor() as threads:
        copies = [COPIES[kind](sampler) for kind in (3, *generator.integers(len(COPIES), size=2))]
        runs = threads.map(run_until_refused, copies, (generator.random(3) < 0.3).tolist())
    process.join(120)
    assert process.exitcode == 0
    found = list(itertools.chain(*runs, answers.get()))
    assert 0.5 * budget < ibm.charged_seconds <= budget
    assert len(set(found)) == len(found) > 0


@pytest.mark.parametrize("device", ["ibm_guadalupe", "fake_guadalupe"])
def test_copies_made_before_the_first_run_share_its_budget_and_no_shot(ibm, device):
    sampler = backend(max_qpu_seconds=8, device=device)
    copies = [make(sampler) for make in reversed(COPIES)]
    found = [values for each in copies for values in run_until_refused(each, False, 1)]
    assert len(set(found)) == len(found) == 2
    assert 5 < sampler.device.spent_seconds <= 8


def veto(plan):
    raise InputError("vetoed")


def test_a_copy_keeps_the_veto_of_on_plan(ibm):
    with pytest.raises(InputError, match="vetoed"):
        pickle.loads(pickle.dumps(backend(on_plan=veto))).run([request()])


def test_a_copy_that_cannot_see_the_ledger_buys_nothing(ibm):
    pickled = pickle.dumps(backend())
    Ledger().file.unlink()
    with pytest.raises(InputError, match="not the original's ledger"):
        pickle.loads(pickled).run([request()])
    assert not ibm.jobs


def test_a_job_is_sent_only_with_headroom_under_its_limit(ibm):
    seconds = backend().plan([request(100)]).device_seconds
    with pytest.raises(BudgetError, match="with headroom"):
        measure(request(100), max_qpu_seconds=1.1 * seconds)
    ibm.execution_seconds *= 1.19
    measure(request(100), max_qpu_seconds=1.2 * seconds + 1)
    assert ibm.statuses == ["Completed"]


@pytest.mark.parametrize("twirling", [False, True])
def test_bindings_are_priced(ibm, twirling):
    options = {"shots": 4, "pack": False, "twirling": twirling}
    plan = backend(**options).plan([request(100)])
    measure(request(100), **options)
    assert ibm.jobs[0].bindings >= 100
    assert plan.device_seconds == pytest.approx(ibm.charged_seconds, abs=0.06)


def test_a_delay_is_priced(ibm):
    short, long = (backend(pack=False).plan([delayed(each, "ms")]).device_seconds for each in (1, 3))
    assert long - short == pytest.approx(2 * 1000 * 0.002, rel=0.05)


def test_a_job_that_was_stopped_counts_in_full(ibm):
    ibm.execution_seconds, sampler = 0.01, backend(max_qpu_seconds=10)
    with pytest.raises(JobError):
        sampler.run([request()])
    with pytest.raises(BudgetError, match=r"0\.0 s left"):
        sampler.run([request()])
    assert ibm.charged_seconds == 10
