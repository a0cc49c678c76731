"""The raw counts of a run, with a line for each row of a table or each state of an image."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence

from rholink.pipelines.evaluation import Evaluation
from rholink.pipelines.records import Json

COUNTS = "counts.jsonl"


def counts_file(models: Sequence[tuple[str, Sequence[Evaluation]]], record: Json) -> bytes:
    """`record` is that of a device that ran the named models' requests, in order, and nothing else."""
    source = {"device": record["device"], "simulated": record["simulated"]}
    batches, lines = iter(record["counts"]), []
    for name, evaluations in models:
        counts: dict[tuple, Counter[str]] = defaultdict(Counter)
        qubits: dict[tuple, Counter[tuple[int, ...]]] = defaultdict(Counter)
        for owners in (each for evaluation in evaluations for each in evaluation.owners()):
            for owner, reading in zip(owners, next(batches), strict=True):
                key = tuple(owner.items())
                counts[key].update(reading["counts"])
                qubits[key].update({tuple(each["qubits"]): each["shots"] for each in reading["read_on"]})
        for key, outcomes in counts.items():
            read_on = [{"qubits": each, "shots": shots} for each, shots in qubits[key].items()]
            line = {"model": name, **source, **dict(key), "counts": dict(sorted(outcomes.items()))}
            lines.append(json.dumps(line | {"read_on": read_on}, separators=(",", ":")) + "\n")
    return "".join(lines).encode()
