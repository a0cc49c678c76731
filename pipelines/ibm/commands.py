"""`evaluate` and `predict` on IBM's devices: one plan, one budget and one pass for all that is asked."""

import itertools
from argparse import Namespace
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, cast

from rholink.hardware.ibm.device import IBMDevice
from rholink.hardware.shots.backend import ShotBackend
from rholink.pipelines.arguments import given_options
from rholink.pipelines.backends import backend_from
from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.data.images import read_images
from rholink.pipelines.data.learned import Learned
from rholink.pipelines.data.splits import in_named_sessions
from rholink.pipelines.files import public_name
from rholink.pipelines.models import load_model
from rholink.pipelines.runs import Run
from rholink.pipelines.sensing import commands as sensing
from rholink.pipelines.sensing.model import SensingModel
from rholink.pipelines.sensing.origin import (
    READING,
    SPLITTING,
    learned_by,
    read_for,
    recorded_split,
    rows_to_score,
)
from rholink.pipelines.sensing.problem import labels_of
from rholink.pipelines.sensing.refit import refit_head_to
from rholink.pipelines.transcoding import commands as transcoding
from rholink.pipelines.transcoding.link import Transcoder
from rholink.pipelines.transcoding.sources import unseen_images
from rholink.quantum.errors import InputError

from .counts import COUNTS, counts_file
from .loads import Load, Pictures, Rows, RowsLoad, Subject, requests_of
from .origin import label_folder
from .plan import approve
from .sizing import Sizer
from .stages import compare_stages

Model = SensingModel | Transcoder


def evaluate(model: Model | None, args: Namespace, run: Run) -> dict[str, Any]:
    """Without a model, scores both built-in ones, and returns each one's results under its kind."""
    models = {_name(args): model} if model else {name: load_model(name) for name in ("poses", "digits")}
    errand = _Errand([_test_set(name, each, args) for name, each in models.items()], args)
    if args.dry_run:
        return errand.facts
    answers = iter(errand.backend.run(requests_of(errand.loads.values())))
    facts, found = errand.save(run), {}
    for subject, load in zip(errand.subjects, errand.loads.values(), strict=True):
        test, *training = (list(itertools.islice(answers, len(part))) for part in load.parts.values())
        result = compare_stages(load, test, errand.device, corrected=errand.backend.correct_readout)
        if isinstance(load, RowsLoad) and training:
            refitted = refit_head_to(load.model, load.rows["training"], training[0])
            refitted.save(run.folder / "model")
            rows = {"training_rows": len(load.rows["training"])}
            result["stages"]["refitted"] = load.judge(test, refitted).scores | rows
        about = {"name": subject.name, "available": len(subject.cases), "simulated": facts["simulated"]}
        found[subject.kind] = about | load.describe() | result
    return facts | (found.popitem()[1] if model else found)


def predict(model: Model, args: Namespace, run: Run) -> dict[str, Any]:
    """The model's own `predict`, once the plan for its circuits has passed."""
    subject: Subject
    if isinstance(model, SensingModel):
        rows = read_for(model, args.input, labelled=False, **given_options(args, *READING))
        subject = Rows(_name(args), model, rows, {})
    else:
        shape = model.architecture
        subject = Pictures(
            _name(args), model, read_images(args.input, size=shape.size, channels=shape.channels)
        )
    errand = _Errand([subject], args)
    if args.dry_run:
        return errand.facts
    approved = Namespace(**vars(args) | {"backend": errand.backend})
    if isinstance(model, SensingModel):
        result = sensing.predict(model, approved, run)
    else:
        result = transcoding.predict(model, approved, run)
    return result | {"kind": subject.kind} | errand.save(run)


class _Errand:
    """A run whose plan has passed."""

    def __init__(self, subjects: list[Subject], args: Namespace) -> None:
        self.subjects, self.backend = subjects, cast(ShotBackend, backend_from(args))
        self.device = cast(IBMDevice, self.backend.device)
        for subject in subjects:
            if isinstance(subject, Pictures):
                subject.model.copies_for(args.copies, self.backend)
        sizer = Sizer(subjects, args, self.backend)
        self.loads: Mapping[str, Load] = {
            s.name: load for s, load in zip(subjects, sizer.loads(), strict=True)
        }
        parts = {name: part for load in self.loads.values() for name, part in load.parts.items()}
        # The whole comes last, since a plan settles on the device whose shots the ledger holds.
        plans = {name: self.backend.plan(part) for name, part in parts.items()}
        total, *others = plans.values()
        if others:
            total = self.backend.plan(requests_of(self.loads.values()))
        cures = partial(sizer.cures, total.device_seconds)
        plan = approve(self.device, plans, total, cures=cures, dry_run=args.dry_run)
        self.facts = {"simulated": self.device.simulated, "plan": plan}

    def save(self, run: Run) -> dict[str, Any]:
        """Writes the raw counts, and returns the plan with the device's record."""
        record = self.device.record()
        label_folder(run, record)
        run.write_bytes(COUNTS, counts_file(self.loads, record))
        del record["counts"]
        return self.facts | {"device": record}


def _test_set(name: str, model: Model, args: Namespace) -> Subject:
    if isinstance(model, Transcoder):
        return Pictures(name, model, unseen_images(model, args.data))
    training = _training_rows(model, args) if args.refit else None
    refitted = model
    if training is not None:
        refitted = replace(model, learned=(*learned_by(model, args.sender), Learned.of(training)))
    test, split = rows_to_score(refitted, args.data, given_options(args, *READING, *SPLITTING))
    return Rows(name, model, test, split, training)


def _training_rows(model: SensingModel, args: Namespace) -> Dataset:
    """Those of the table that the options split, or else the model's own."""
    if given_options(args, *SPLITTING):
        rows = read_for(model, args.data, **given_options(args, *READING))
        if args.test_sessions is not None:
            rows = rows.take(~in_named_sessions(rows, args.test_sessions))
    else:
        try:
            rows = recorded_split(model, args.sender).train
        except InputError:
            raise InputError(
                "--refit needs training rows, and the model's own are gone or have changed. Name a table as "
                "DATA, and its test part with --test-sessions or --test."
            ) from None
    known = model.problem.targets(labels_of(rows)) >= 0
    if not known.any():
        raise InputError(f"--refit needs training rows of the model's classes: {', '.join(model.classes)}.")
    return rows.take(known)


def _name(args: Namespace) -> str:
    return public_name(args.model.resolve())
