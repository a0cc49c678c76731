"""A transmission's circuits as OpenQASM, in a folder with all that it takes to decode their counts."""

import hashlib
import io
import json
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from qiskit import ClassicalRegister, transpile

from rholink.hardware.fitting.qasm import QasmForm
from rholink.hardware.fitting.results import MAX_CIRCUITS, read_lines
from rholink.pipelines.data.images import Images
from rholink.pipelines.data.images.originals import Original
from rholink.pipelines.files import write_atomically
from rholink.pipelines.records import Json, to_data
from rholink.pipelines.runs import Run
from rholink.pipelines.settings import EvaluationSettings
from rholink.pipelines.storage import read_model
from rholink.quantum import Engine
from rholink.quantum.backend import Request, Result
from rholink.quantum.errors import InputError
from rholink.quantum.states.dealing import ShotDealer
from rholink.quantum.states.outcomes import standard_errors

from .coded_link import SymbolCircuits, SymbolResult, describe_symbols
from .evaluation import TranscoderEvaluation
from .findings import describe_images
from .link import Transcoder
from .measurement import Circuits
from .outside_counts import GivenCounts, OutsideCounts, read_counts
from .own_images import marked, read_for
from .prediction import deliver
from .results import ExportFacts, SentImages
from .sending import Reception
from .settings import BIT_ORDERS, EXPORTED_CIRCUITS, FINITE_COPIES

FORMAT = 1
_DESCRIPTION, _ARRAYS, _MODEL = "export.json", "export.npz", "model"
# Every reader of OpenQASM 2 knows these.
_GATES = ["rx", "ry", "rz", "h", "cx"]

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class ExportedCircuit:
    """`qubits` are those that `qasm` measures, from bit 0 up."""

    id: str
    shots: int
    qubits: list[int]
    qasm: str


def export_circuits(
    model: Transcoder,
    images: str | Path | Images | ArrayLike,
    epsilon: float,
    folder: str | Path,
    **sending: Any,
) -> "Export":
    """Writes the circuits that would send these images. `sending` is as in `transmit`, without a backend."""
    settings = EvaluationSettings(use="input", epsilon=epsilon, **sending)
    return write_export(model, read_for(model, images), settings, Path(folder))


def write_export(model: Transcoder, images: Images, settings: EvaluationSettings, folder: Path) -> "Export":
    if model.copies_under(settings) is None:
        if settings.copies is not None:
            raise InputError("Exported circuits are run for a number of shots. Name a number of copies.")
        settings = replace(settings, copies=max(FINITE_COPIES, model.architecture.settings))
    evaluation = model.evaluation(images, settings)
    requests = evaluation.requests
    shots = np.array([count for request in requests for count in request.shots or ()], np.int64)
    if not len(shots):
        raise InputError("The channel erases every copy, so there is no circuit to export. Lower its ε.")
    if len(shots) > MAX_CIRCUITS:
        raise InputError(
            f"These images take {len(shots):,} circuits, and the limit is {MAX_CIRCUITS:,}. Send fewer."
        )
    ideal = torch.cat([result.values for result in Engine().run(requests)]).numpy().astype(np.float32)
    arrays: Arrays = {
        "shots": shots,
        "ideal": ideal,
        **_plan(evaluation.circuits),
        **_arrays_of(evaluation.cases),
    }
    settings = replace(
        settings, samples=None, copies=evaluation.copies, channel=evaluation.channel.description
    )
    description = {
        "format": FORMAT,
        "model": _fingerprint(evaluation),
        "settings": to_data(settings),
        "images": to_data({name: getattr(evaluation.cases, name) for name in ("source", "notes")}),
        "originals": to_data(list(evaluation.cases.originals)),
    }
    name = _name_of(description, arrays)
    if (folder / _DESCRIPTION).exists() and Export(folder).id != name:
        raise InputError(
            f"{folder} holds another export, whose counts could then not be read. Name a new folder."
        )
    if not (folder / _DESCRIPTION).exists() and (folder / _MODEL / "model.json").exists():
        raise InputError(f"{folder} holds a model, which an export would replace. Name a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    lines = (
        json.dumps({"id": f"{name}-{number}", "shots": count, "qubits": qubits, "qasm": qasm}) + "\n"
        for number, (count, (qubits, qasm)) in enumerate(
            zip(shots.tolist(), _programs(requests), strict=True), 1
        )
    )
    np.savez_compressed(buffer := io.BytesIO(), allow_pickle=False, **arrays)
    write_atomically(folder / EXPORTED_CIRCUITS, "".join(lines).encode())
    write_atomically(folder / _ARRAYS, buffer.getvalue())
    write_atomically(folder / _DESCRIPTION, json.dumps({"id": name, **description}).encode())
    model.save(folder / _MODEL)
    return Export(folder)


class Export:
    """The folder that `export_circuits` wrote.

    Attributes:
        id: What the id of each of its circuits starts with.
        images, shots: The images that were sent, and the shots that each circuit needs.
    """

    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)
        if not (self.folder / _DESCRIPTION).is_file():
            raise InputError(f"There is no export in {folder}. Name a folder that `rholink export` wrote.")
        damaged = InputError(f"The export in {folder} is damaged. Copy it again, whole.")
        try:
            self._description = json.loads((self.folder / _DESCRIPTION).read_bytes())
            self.id, newer = self._description.pop("id"), self._description["format"] > FORMAT
            with np.load(self.folder / _ARRAYS, allow_pickle=False) as archive:
                self._arrays: Arrays = dict(archive)
        except (
            OSError,
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            EOFError,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            raise damaged from error
        if newer:
            raise InputError(f"The export in {folder} is of a later format. Upgrade rholink.")
        if self.id != _name_of(self._description, self._arrays):
            raise damaged
        self.shots: NDArray[np.int64] = self._arrays["shots"]
        self.images = _images_of(self._description, self._arrays)

    @property
    def circuits(self) -> list[ExportedCircuit]:
        lines = map(json.loads, read_lines(self.folder / EXPORTED_CIRCUITS))
        return [ExportedCircuit(*(line[each.name] for each in fields(ExportedCircuit))) for line in lines]

    @cached_property
    def evaluation(self) -> TranscoderEvaluation:
        """The model that the folder holds, with the images and settings of the export."""
        saved = read_model(self.folder / _MODEL)
        model = Transcoder.restore(saved.settings, saved.tensors())
        evaluation = model.evaluation(self.images, EvaluationSettings(**self._description["settings"]))
        if _fingerprint(evaluation) != self._description["model"]:
            raise InputError(
                f"The model in {self.folder}, or its error-correcting code, is not the one that made this "
                "export. Put that model back, or decode with the rholink that exported it."
            )
        return evaluation

    def facts(self) -> ExportFacts:
        return ExportFacts(
            about=describe_images(self.evaluation.model, self.images),
            price=self.evaluation.price,
            export=self.id,
            circuits=len(self.shots),
            shots=int(self.shots.sum()),
        )

    def decode(self, counts: GivenCounts, *, bit_order: str = BIT_ORDERS[0]) -> Reception:
        """Takes a file, or each circuit's counts under its id. Remarks on them are in `sent.notes`."""
        ids = [f"{self.id}-{number}" for number in range(1, len(self.shots) + 1)]
        found, evaluation = (
            read_counts(counts, ids, self.shots, self._arrays["ideal"], bit_order),
            self.evaluation,
        )
        outcomes = self._symbols(found) if evaluation.model.architecture.digital else self._outcomes(found)
        reception = evaluation.model.decode(outcomes, evaluation.assumed, **evaluation.link)
        return marked(evaluation.model, replace(reception, sent=self.images.noting(*found.notes)))

    def deliver(self, counts: GivenCounts, run: Run, *, bit_order: str) -> SentImages:
        """Decodes, and writes the pictures and labels as `rholink predict` does."""
        reception = self.decode(counts, bit_order=bit_order)
        assert reception.sent is not None
        result = deliver(self.evaluation, [reception], run, closed_form=False)
        notes = tuple(dict.fromkeys([*reception.sent.notes, *result.about.notes]))
        return replace(result, about=replace(result.about, notes=notes))

    def _symbols(self, found: OutsideCounts) -> Result:
        link, copies = self.evaluation.model.symbol_link(**self.evaluation.link), self._copies
        dealer = ShotDealer(
            self._arrays["rows"], (len(self.images), copies), link.symbols, int(self._arrays["seed"])
        )
        received, errors = dealer.deal(found.counts)
        origin = f"{found.origin}, {describe_symbols(link, copies)}"
        return SymbolResult(
            torch.from_numpy(received), origin, device_errors=errors, device_only=not self.evaluation.epsilon
        )

    def _outcomes(self, found: OutsideCounts) -> Result:
        """Each circuit keeps its share of its state's copies, however many shots it got."""
        model, counts, places = self.evaluation.model, found.counts, tuple(self._arrays["places"])
        measurement, taken = model.measurement(**self.evaluation.link), found.counts.sum(axis=1)
        copies = measurement.copies(self._copies, len(self.images))
        assert copies is not None
        frequencies = np.zeros((*copies.shape, counts.shape[1]))
        np.add.at(frequencies, places, counts * (self.shots / copies[places] / taken)[:, None])
        np.subtract.at(copies, places, self.shots - taken)
        values = torch.from_numpy(frequencies[..., : model.dimension])
        origin = f"{found.origin}, {self._copies:,} copies of each image"
        return measurement.outcomes(
            Result(values, origin, standard_errors(values * (1 - values), copies)), copies
        )

    @property
    def _copies(self) -> int:
        return self._description["settings"]["copies"]


def _plan(circuits: Circuits | SymbolCircuits) -> Arrays:
    """Whose copies each circuit's shots are: a symbol's, or those of a state in a basis."""
    if isinstance(circuits, SymbolCircuits):
        return {
            "rows": circuits.transmission.dealer.rows,
            "seed": np.array(circuits.transmission.dealer.seed),
        }
    parts = circuits.transmission.parts
    bases = np.repeat([part.basis for part in parts], [len(part.shares) for part in parts])
    return {"places": np.stack([np.concatenate([np.asarray(part.states) for part in parts]), bases])}


def _programs(requests: Sequence[Request]) -> Iterator[tuple[list[int], str]]:
    """The measured qubits and the text of each row."""
    for request in requests:
        experiment, measured = request.experiment, list(request.experiment.measured or ())
        circuit = experiment.circuit.copy()
        circuit.add_register(bits := ClassicalRegister(len(measured), "c"))
        circuit.measure(measured, bits)
        circuit = transpile(circuit, basis_gates=_GATES, optimization_level=0)
        form, order = QasmForm(circuit), [experiment.inputs.index(each) for each in circuit.parameters]
        for row in request.inputs.numpy(force=True)[:, order]:
            # A strict reader takes no exponent without a decimal point.
            yield measured, re.sub(r"(\(-?\d+)e", r"\1.0e", form.text(row))


def _arrays_of(images: Images) -> Arrays:
    unpacked = replace(images, pixels=np.asarray(images.pixels))
    return {
        f"image_{name}": value
        for name, value in vars(unpacked).items()
        if isinstance(value, np.ndarray) and name != "originals"
    }


def _images_of(description: Json, arrays: Arrays) -> Images:
    originals = np.empty(len(description["originals"]), object)
    for place, each in enumerate(description["originals"]):
        overlap = each["overlap"] and np.array(each["overlap"], np.float32)
        originals[place] = Original(**each | {"overlap": overlap})
    stored = {name.removeprefix("image_"): each for name, each in arrays.items() if name.startswith("image_")}
    source, notes = description["images"]["source"], tuple(description["images"]["notes"])
    return Images(**{"labels": None} | stored, originals=originals, source=source, notes=notes)  # type: ignore[arg-type]


def _fingerprint(evaluation: TranscoderEvaluation) -> str:
    """Of the weights and, for a digital model, of what its code makes of some bits."""
    model = evaluation.model
    parts = [weight.numpy(force=True) for _, weight in sorted(model.network.state_dict().items())]
    if model.architecture.digital:
        code = model.coded_link(evaluation.assumed, evaluation.copies, **evaluation.link).code
        parts += [code.shares, code.encode(np.arange(model.architecture.bits)[None] % 3)]
    return hashlib.sha256(b"".join(part.tobytes() for part in parts)).hexdigest()


def _name_of(description: Json, arrays: Arrays) -> str:
    digest = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()[:10]
