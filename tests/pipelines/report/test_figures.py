import csv
import io

import numpy as np
import pytest
from matplotlib.collections import LineCollection
from PIL import Image

from rholink.pipelines.report import saving
from rholink.pipelines.report.figures import confusion_matrix, learning_curves, paired_differences
from rholink.pipelines.report.labels import plain
from rholink.pipelines.report.numbers import plotted_csv
from rholink.pipelines.report.style import add_footnote, add_legend, new_figure


def numbers(figure, *columns):
    rows = csv.DictReader(io.StringIO(plotted_csv(figure).decode(), newline=""))
    return [tuple(row[name] for name in columns) for row in rows]


def test_the_same_figure_gives_the_same_files_fit_for_print(monkeypatch):
    def files(clock):
        monkeypatch.setenv("SOURCE_DATE_EPOCH", clock)
        return saving.figure_files(learning_curves({"Loss": {"QNN": [2, 1], "QNN, validation": {2: 1.5}}}))

    first = files("0")
    assert first == files("1000000")
    picture = Image.open(io.BytesIO(first[".png"]))
    assert (picture.width, round(picture.info["dpi"][0])) == (1020, 300)
    assert b"/FontFile2" in first[".pdf"] and b"/Type3" not in first[".pdf"]
    assert b"/Subtype /Image" not in first[".pdf"]
    assert first[".csv"].decode().splitlines() == [
        "series,x,y,x_axis,y_axis",
        "QNN,1,2,Epoch,Loss",
        "QNN,2,1,Epoch,Loss",
        '"QNN, validation",2,1.5,Epoch,Loss',
    ]


def test_each_kind_of_mark_gives_its_numbers():
    figure, (top, bottom) = new_figure(2, sharex=True)
    top.errorbar([1, 2], [-3e-7, 4], [[1e-7, np.nan], [2e-7, np.nan]], label="bars")
    top.plot([1, 2], [5, 6], color="red", label="line")
    top.fill_between([1, 2], [4, 5], [7, 8], color="red", alpha=0.1)
    top.axhline(9, label="rule")
    top.axvline(0)
    bottom.bar([1], [2.5], label="bar")
    bottom.scatter([3], [4], label=plain("=$a$ and a name that is far too long"))
    bottom.add_collection(LineCollection([[(0, 1)], [(2, 3)]], label="curves"))
    bottom.set(title="Below", xlabel="Time")
    assert numbers(figure, "panel", "series", "curve", "x", "y", "y_low", "y_high", "x_axis") == [
        ("", "bars", "", "1", "-0.0000003", "-0.0000004", "-0.0000001", "Time"),
        ("", "bars", "", "2", "4", "", "", "Time"),
        ("", "line", "", "1", "5", "4", "7", "Time"),
        ("", "line", "", "2", "6", "5", "8", "Time"),
        ("", "rule", "", "", "9", "", "", "Time"),
        ("Below", "bar", "", "1", "2.5", "", "", "Time"),
        ("Below", "'=$a$ and a name that is far too long", "", "3", "4", "", "", "Time"),
        ("Below", "curves", "1", "0", "1", "", "", "Time"),
        ("Below", "curves", "2", "2", "3", "", "", "Time"),
    ]


@pytest.mark.parametrize(
    "classes", [["1", "0"], ["坐着", "@a\r\nb"], [f"room number {n}" for n in range(45)]]
)
def test_a_confusion_matrix_shows_shares_and_saves_them_under_whole_names(classes):
    counts = np.random.default_rng(0).integers(1, 300, (len(classes),) * 2)
    figure = confusion_matrix(counts, classes)
    saving.figure_files(figure)
    true, predicted, values = zip(*numbers(figure, "y", "x", "value"), strict=True)
    names = [name.replace("@", "'@") for name in classes]
    assert list(zip(true, predicted, strict=True)) == [(row, column) for row in names for column in names]
    shares = (100 * counts / counts.sum(axis=1, keepdims=True)).ravel()
    np.testing.assert_allclose(np.array(values, float), shares)
    assert all(
        text.get_text() == f"{share:.0f}" for text, share in zip(figure.axes[0].texts, shares, strict=False)
    )


def test_a_matrix_of_many_classes_saves_only_the_cells_that_hold_rows():
    classes = [f"place {number}" for number in range(900)]
    figure = confusion_matrix(np.roll(np.eye(900), 1, axis=1), classes)
    saving.figure_files(figure)
    assert numbers(figure, "y", "x") == list(zip(classes, np.roll(classes, -1), strict=True))


def test_paired_differences_keep_their_intervals_and_single_pairs():
    long = "A random forest, tuned on the validation rows"
    figure = paired_differences(
        {"SVM": (1, -1, 2), long: (-3, -4, -2)}, "QNN − rival", pairs={long: [-5, -1]}
    )
    saving.figure_files(figure)
    assert numbers(figure, "y", "x", "x_low", "x_high") == [
        ("SVM", "1", "-1", "2"),
        (long, "-3", "-4", "-2"),
        (long, "-5", "", ""),
        (long, "-1", "", ""),
    ]


def test_a_big_scatter_is_an_image_in_the_pdf_and_whole_in_the_numbers():
    figure, axes = new_figure()
    axes.scatter(*np.random.default_rng(0).random((2, 3000)), 1)
    files = saving.figure_files(figure)
    assert b"/Subtype /Image" in files[".pdf"] and len(files[".csv"].splitlines()) == 3001


def test_a_legend_fits_the_column():
    figure, axes = new_figure()
    for length in (1, 3, 1, 2, 14, 1, 1):
        axes.plot([0, length], label=f"{len(axes.lines)} " + "word " * length)
    saving.figure_files(add_legend(figure))
    assert len(figure.legends[0].texts) == 7


def test_the_house_style_notices_what_breaks_it(house_style):
    figure, axes = new_figure()
    axes.plot([0, 1])
    for text, place, size in [("small", 0.2, 5), ("one", 0.5, 7), ("two", 0.5, 7)]:
        axes.text(place, place, text, size=size)
    figure.text(0.95, 0.5, "outside")
    saving.figure_files(figure)
    found = [fault.rpartition(": ")[2] for fault in house_style]
    assert found == ["'small' is 5.0 pt", "'outside' is cut off", "'one' overlaps 'two'"]
    house_style.clear()


def test_a_footnote_goes_below_a_panel_that_was_placed_by_hand():
    figure, axes = new_figure(height=2)
    figure.set_layout_engine("none")
    axes.set_position((0, 0, 1, 1))
    add_footnote(figure, "(Simulated)")
    assert axes.bbox.height == pytest.approx(2 * figure.dpi) and axes.bbox.y1 == pytest.approx(figure.bbox.y1)
    assert axes.bbox.y0 > figure.texts[0].get_window_extent().y1


def test_a_footnote_leaves_a_hand_placed_picture_its_size():
    figure, axes = new_figure(height=1)
    figure.set_layout_engine("none")
    axes.imshow(np.zeros((10, 34)))
    axes.set_position((0, 0, 1, 1))
    add_footnote(figure, "(Simulated)")
    assert axes.get_position().size * figure.get_size_inches() == pytest.approx([3.4, 1])
