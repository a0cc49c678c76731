"""The raw counts of a run, with a line for each row of a table or each state of an image."""

import gzip
import json
from collections import Counter, defaultdict
from collections.abc import Sequence

from rholink.hardware.ibm.device import IBMDevice
from rholink.pipelines.evaluation import Evaluation
from rholink.pipelines.records import Json
from rholink.pipelines.runs import Run

COUNTS, CIRCUITS = "counts.jsonl", "circuits.jsonl.gz"


def counts_file(models: Sequence[tuple[str, Sequence[Evaluation]]], record: Json) -> bytes:
    """`record` is that of a device that ran the named models' requests, in order, before any folded ones."""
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


def write_circuits(run: Run, device: IBMDevice) -> None:
    """Each circuit as it ran, with its counts: what `rholink calibrate` reads."""
    if text := "".join(f"{line}\n" for line in device.result_lines()):
        run.write_bytes(CIRCUITS, gzip.compress(text.encode(), compresslevel=3, mtime=0))
