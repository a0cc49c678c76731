import base64
import html
import io
import warnings

import numpy as np
import pytest
from PIL import Image
from qiskit import QuantumCircuit
from qiskit.circuit import Gate, ParameterVector

from rholink.pipelines.report.circuits import circuit_diagram
from rholink.pipelines.report.figures import (
    confusion_matrix,
    confusion_picture,
    learning_curves,
)
from rholink.pipelines.report.page import Picture, Section, Table, render_report
from rholink.quantum import ansatz

NAMES = ["<script>alert(1)</script>", r"$\oops{$", "a\x1b[2Jb"]


def test_users_text_stays_text_and_the_page_holds_its_pictures():
    name = NAMES[0]
    pictures = [
        Picture("confusion", confusion_matrix(np.diag([3, 0, 1]), [*NAMES[:2], "c"]), name),
        Picture("learning", learning_curves({"Loss": {"QNN": [1.0]}}), ""),
    ]
    files = render_report(
        name, [Section(name, name, [Table([name], [[name]], name), *pictures])], {name: name}
    )
    page = files.pop("report.html").decode()
    assert "<script" not in page
    assert html.escape(name) in page
    assert sorted(files) == [f"{n}.{end}" for n in ("confusion", "learning") for end in ("csv", "pdf", "png")]
    for data in (files["confusion.png"], files["learning.png"]):
        assert base64.b64encode(data).decode() in page
        assert Image.open(io.BytesIO(data)).width > 500


def test_a_terminal_table_lines_up_and_shows_control_codes():
    table = Table(["Class", "Rows"], [[NAMES[2], 1200], ["c", None], ["d", 0.123456]], "One.\nTwo.")
    expected = [
        "Class      Rows",
        "---------  ------",
        r"a\x1b[2Jb  1,200",
        "c          –",
        "d          0.1235",
    ]
    assert table.as_text().splitlines() == [*expected, "", "One.", "Two."]


@pytest.mark.parametrize(("layers", "cut"), [(1, False), (20, True)])
def test_a_diagram_says_when_it_leaves_gates_out(layers, cut):
    figure = circuit_diagram(ansatz("s2d", qubits=3, layers=layers))
    assert figure.get_supxlabel().startswith("The first") == cut


def rendered(*items, text=""):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return render_report(text, [Section(text, text, items)], {text: text})["report.html"].decode()


@pytest.mark.parametrize(
    "classes",
    [
        ["坐着", "站着"],
        ["बैठना", "sit"],
        ["جلوس", "وقوف"],
        [f"{'walking ' * 3}{way}" for way in ("in", "out")],
    ],
)
def test_classes_that_a_figure_cannot_tell_apart_are_numbered_with_a_key(classes):
    picture = confusion_picture("confusion", np.eye(2), classes, "Rows.")
    assert [label.get_text() for label in picture.figure.axes[0].get_yticklabels()] == ["#1", "#2"]
    assert f"#1 = {classes[0]}; #2 = {classes[1]}." in rendered(picture)


def test_classes_that_a_figure_can_draw_keep_their_names():
    picture = confusion_picture("confusion", np.eye(2), ["сидя", "débout"], "Rows.")
    assert [label.get_text() for label in picture.figure.axes[0].get_yticklabels()] == ["сидя", "débout"]
    assert picture.caption == "Rows."


def test_a_gate_named_in_any_script_is_drawn():
    circuit = QuantumCircuit(1)
    circuit.append(Gate("门", 1, []), [0])
    assert "<img" in rendered(Picture("circuit", circuit_diagram(circuit), ""))


def test_bytes_that_are_not_utf_8_are_spelled_out():
    name = b"caf\xe9".decode(errors="surrogateescape")
    table, picture = Table([name], [[name]], name), confusion_picture("c", np.eye(2), [name, "b"], name)
    assert r"caf\udce9" in rendered(table, picture, text=name)
    assert rb"caf\udce9" in table.as_text().encode()


def test_a_diagram_has_each_gate_on_its_wire_in_order():
    circuit, x = QuantumCircuit(3), ParameterVector("x", 2)
    circuit.ry(x[0], 0)
    circuit.cx(0, 2)
    circuit.rz(np.pi / 2, 1)
    circuit.crx(2 * x[1], 1, 2)
    rendered(Picture("circuit", figure := circuit_diagram(circuit), ""))
    places = {text.get_text(): text.get_position() for text in figure.axes[0].texts}
    gates = [places[name] for name in ("RY\nx0", "RZ\nπ/2", "RX\nf(x1)")]
    assert [y for _, y in gates] == [places[f"q{wire}"][1] for wire in range(3)]
    assert gates[0][0] < gates[1][0] < gates[2][0]


def test_a_diagram_of_many_qubits_fits_a_page():
    figure = circuit_diagram(ansatz("s2d", qubits=200, layers=1))
    assert "<img" in rendered(Picture("circuit", figure, "")) and " of " in figure.get_supxlabel()
