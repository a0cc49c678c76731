import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from qiskit import qasm2
from qiskit.quantum_info import Statevector

from rholink.hardware import get_backend
from rholink.pipelines import Export, export_circuits
from rholink.pipelines.cli import main
from rholink.pipelines.data.images import read
from rholink.quantum import InputError

FORMAT_1 = Path(__file__).parent / "export-format-1"


def measured(export, shots=lambda asked: asked):
    """By Qiskit alone, from the text."""
    counts = {}
    for seed, each in enumerate(export.circuits):
        circuit = qasm2.loads(each.qasm, strict=True)
        read = {
            circuit.find_bit(s.clbits[0]).index: circuit.find_bit(s.qubits[0]).index
            for s in circuit.data
            if s.clbits
        }
        assert [read[bit] for bit in range(len(read))] == each.qubits
        state = Statevector(circuit.remove_final_measurements(inplace=False))
        state.seed(seed)
        counts[each.id] = state.sample_counts(shots(each.shots), each.qubits)
    return counts


def write(path, counts, **more):
    lines = (
        {"id": name, "counts": {str(k): int(n) for k, n in each.items()}, **more}
        for name, each in counts.items()
    )
    path.write_text("\n".join(map(json.dumps, lines)))
    return path


@pytest.fixture(scope="module")
def pairs(coded, digits, tmp_path_factory):
    export = export_circuits(
        coded, digits.take(range(20, 24)), 0.5, tmp_path_factory.mktemp("pairs"), entangled=True
    )
    return export, measured(export)


@pytest.mark.parametrize("channel", [None, "erasure"])
def test_analog_counts_give_the_formulas_outcomes_even_with_fewer_shots(
    analog, four_digits, tmp_path, channel
):
    image = four_digits.take([0])
    export = export_circuits(analog, image, 0.3, tmp_path, copies=30_000, channel=channel)
    expected = analog.transmit(image, 0.3, copies=np.inf, channel=channel).outcomes.values
    reception = Export(tmp_path).decode(measured(export, lambda asked: (asked + 1) // 2))
    assert (abs(reception.outcomes.values - expected) < 4 * reception.outcomes.errors).all()
    assert reception.outcomes.errors.max() < 0.01 and "fewer shots" in reception.sent.notes[-1]


@pytest.mark.parametrize("link", [{}, {"entangled": True, "channel": "amplitude-damping"}])
def test_digital_counts_give_the_bits_that_were_sent(coded, four_digits, tmp_path, link):
    export = export_circuits(coded, four_digits, 0.3, tmp_path, **link)
    reception, bits = (
        export.decode(measured(export)),
        coded.transmit(four_digits, 0.3, **link).outcomes.values,
    )
    assert reception.trusted.all() and (reception.outcomes.values.sign() == bits.sign()).all()
    assert (
        "rholink did not see" in reception.outcomes.origin
        and not reception.sent.notes[len(four_digits.notes) :]
    )


def test_hardware_that_is_the_whole_channel_does_not_count_twice(coded, four_digits, tmp_path):
    """The ends assume its noise, and the pilots find that same noise again."""
    sending, random = {"assumed_epsilon": 0.9, "copies": 4096}, np.random.default_rng(0)
    export, counts = export_circuits(coded, four_digits, 0, tmp_path, **sending), {}
    for name, each in measured(export).items():
        ((outcome, shots),) = each.items()
        drawn = random.multinomial(shots, 0.1 * np.eye(4)[int(outcome, 2)] + 0.9 / 4)
        counts[name] = {f"{level:02b}": count for level, count in enumerate(drawn)}
    on_aer = coded.transmit(four_digits, 0, backend=get_backend("aer", noise="global:0.9"), seed=0, **sending)
    bits = coded.without_errors(four_digits, 32).outcomes.values
    for reception in (export.decode(counts), on_aer):
        assert (reception.outcomes.values[:, :32] * bits).mean() > 0.7


def test_spare_shots_are_left_out_and_missing_ones_are_lost(pairs):
    export, counts = pairs
    more, fewer = (
        export.decode(measured(export, shots)) for shots in (lambda n: 1000, lambda n: n - n // 10)
    )
    assert "more shots" in more.sent.notes[-1] and "fewer shots" in fewer.sent.notes[-1]
    assert fewer.device_errors[0, -1] == pytest.approx(0.1, abs=0.02) and more.device_errors[0, -1] == 0
    for each in (more, fewer):
        assert (
            each.outcomes.values.sign() == export.decode(counts).outcomes.values.sign()
        ).float().mean() > 0.98


def test_the_other_bit_order_is_named_and_can_be_read(pairs):
    export, counts = pairs
    mirrored = {name: {bits[::-1]: n for bits, n in each.items()} for name, each in counts.items()}
    with pytest.raises(InputError, match="--bit-order reversed"):
        export.decode(mirrored)
    assert (export.decode(mirrored, bit_order="reversed").squares == export.decode(counts).squares).all()


def test_counts_of_the_wrong_circuits_are_remarked_on(pairs):
    export, counts = pairs
    values = list(counts.values())
    reception = export.decode(dict(zip(counts, values[5:] + values[:5], strict=True)))
    assert "hardly resemble" in reception.sent.notes[-1]
    right = reception.outcomes.values.sign() == export.decode(counts).outcomes.values.sign()
    assert right[reception.trusted, :32].all() and not reception.trusted.all()


def test_counts_that_do_not_fit_are_refused_by_name(pairs, tmp_path):
    export, counts = pairs
    first, one = next(iter(counts)), {"0000": 5}
    for given, message in [
        ({name: each for name, each in counts.items() if name != first}, f"no counts: '{first}'"),
        (counts | {f"{export.id}-99": one}, "has no circuit"),
        (counts | {"0123456789-1": one}, "another export"),
        (counts | {first: {"00": 5}}, "one bit for each"),
        (counts | {first: {"0000": 0.5}}, "not its frequency"),
        (export.folder / "circuits.jsonl", "Line 1 of circuits.jsonl: It has no 'counts'"),
    ]:
        with pytest.raises(InputError, match=message):
            export.decode(given)
    file = write(tmp_path / "twice.jsonl", counts)
    file.write_text(f"{file.read_text()}\n{file.read_text()}")
    with pytest.raises(InputError, match=r"Line 17 .* comes twice"):
        export.decode(file)


def test_an_export_is_bound_to_its_model_and_is_never_overwritten(coded, four_digits, tmp_path):
    export = export_circuits(coded, four_digits, 0.5, tmp_path)
    with pytest.raises(InputError, match="another export"):
        export_circuits(coded, four_digits, 0.6, tmp_path)
    other = export.evaluation.model
    other.network.receiver.project.bias.data += 1
    other.save(tmp_path / "model")
    with pytest.raises(InputError, match="not the one that made"):
        Export(tmp_path).decode(measured(export))
    (tmp_path / "export.npz").write_bytes(b"")
    with pytest.raises(InputError, match="damaged"):
        Export(tmp_path)


@pytest.mark.parametrize("code", ["digital", "analog"])
def test_an_export_of_format_1_decodes_as_when_it_was_written(code):
    """Any change to the error-correcting code fails here, since it would strand counts already measured."""
    expected, export = json.loads((FORMAT_1 / "expected.json").read_text())[code], Export(FORMAT_1 / code)
    reception = export.decode(export.folder / "counts.jsonl")
    np.testing.assert_allclose(reception.outcomes.values, expected["outcomes"], atol=1e-4)
    np.testing.assert_allclose(reception.squares[:, 0, 4], expected["row"], atol=1e-4)
    assert reception.labels.tolist() == expected["labels"] and reception.pictures.shape == (2, 1, 12, 20)
    assert sum(each.shots for each in export.circuits) == export.shots.sum()


def test_a_set_that_is_held_in_16_bits_can_be_exported(coded, four_digits, tmp_path, monkeypatch):
    monkeypatch.setattr(read, "MAX_UNPACKED_VALUES", 0)
    np.savez(tmp_path / "many.npz", images=four_digits.pixels[:, 0])
    images = read.read_images(tmp_path / "many.npz", size=32, pack=True)
    export = export_circuits(coded, images, 0.5, tmp_path / "sent")
    np.testing.assert_allclose(export.images.pixels, four_digits.pixels, atol=1e-5)


def test_the_commands_name_no_device_and_keep_a_simulation_one(coded, run, tmp_path, capsys):
    coded.save(tmp_path / "model")
    np.savez(tmp_path / "wide.npz", images=np.random.default_rng(0).random((2, 20, 40)))
    exported = run("export", "model", "wide.npz", "--entangled", "--out", "sent")
    assert (exported["circuits"], exported["shots"]) == (16, 2 * 256 + 4096)
    file = write(tmp_path / "counts.jsonl", measured(Export("sent")), device="ibm_fez", simulated=True)
    result = run("decode", "sent", file, "--out", "received")
    assert "marked as simulated" in result["origin"] and result["capacity_bits"] is None
    assert "ibm_fez" not in json.dumps(result) and result["digital"]["pairs"] == 512
    assert pd.read_csv("received/predictions.csv").trusted.all()
    assert main(["export", "poses"]) == 2
    assert "sensing model" in capsys.readouterr().err
