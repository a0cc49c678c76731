import base64
import html
import io

import numpy as np
import pytest
from PIL import Image

from rholink.pipelines.report.figures import circuit_diagram, confusion_matrix, learning_curves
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
    assert sorted(files) == ["confusion.png", "learning.png"]
    for data in files.values():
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
    assert figure.get_suptitle().startswith("The first") == cut
