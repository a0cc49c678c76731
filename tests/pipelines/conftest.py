"""Holds each report that a test renders, and each of its figures, to the house style."""

import re
from collections import Counter
from itertools import combinations

import pytest
from matplotlib.contour import ContourSet
from matplotlib.text import Text

from rholink.pipelines.report import results, saving
from rholink.pipelines.report.numbers import plotted_rows
from rholink.pipelines.report.page import Picture
from rholink.pipelines.report.style import COLUMN_INCHES, PAGE_INCHES, SMALL_POINTS, TEXT_POINTS

LONGEST_ANSWER = 140  # A model's 120 words, and where it ran.
SHORTEST_SENTENCE = 8


def figure_faults(figure, texts):
    """`texts` are the words, size and box of each text that the PNG shows."""
    width, height = figure.get_size_inches()
    if width > COLUMN_INCHES + 0.01 or height > PAGE_INCHES + 0.01:
        yield f"measures {width:.1f} × {height:.1f} inches"
    page = figure.bbox.padded(2)
    for words, size, box in texts:
        if not SMALL_POINTS - 0.05 <= size <= TEXT_POINTS + 0.05:
            yield f"{words!r} is {size:.1f} pt"
        if not (page.contains(*box.min) and page.contains(*box.max)):
            yield f"{words!r} is cut off"
    inner = [(words, box.padded(-figure.dpi / 72)) for words, _, box in texts]
    for (first, one), (second, other) in combinations(inner, 2):
        if one.x0 < other.x1 and other.x0 < one.x1 and one.y0 < other.y1 and other.y0 < one.y1:
            yield f"{first!r} overlaps {second!r}"
    if any(isinstance(each, ContourSet) for axes in figure.axes for each in axes.collections):
        yield "has contours, whose numbers cannot be saved"
    if any(axes.axison for axes in figure.axes) and not plotted_rows(figure):
        yield "has axes, but no numbers to save"


def text_faults(sections):
    if not 0 < len(sections[0].text.split()) <= LONGEST_ANSWER or sections[0].folded:
        yield f"opens with {len(sections[0].text.split())} words"
    parts = [each for section in sections for each in (section.text, *section.items, *section.details)]
    # A figure may be copied with its caption alone, so captions may repeat each other.
    prose = [
        each if isinstance(each, str) else each.caption for each in parts if not isinstance(each, Picture)
    ]
    captions = {s for each in parts if isinstance(each, Picture) for s in sentences(each.caption)}
    for sentence, count in Counter([*(s for text in prose for s in sentences(text)), *captions]).items():
        if count > 1 and len(sentence.split()) >= SHORTEST_SENTENCE:
            yield f"says {count} times: {sentence}"


def sentences(text):
    return re.split(r"(?<=\.)\s+|\n+", text)


@pytest.fixture(autouse=True)
def house_style():
    faults, drawn = [], []
    draw, save, render = Text.draw, saving.figure_files, results.render_report

    def noted_draw(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text().strip() and type(renderer).__name__ == "RendererAgg":
            drawn.append((text.get_text(), text.get_size(), Text.get_window_extent(text, renderer)))

    def checked_save(figure):
        drawn.clear()
        files = save(figure)
        name = next((axes.get_ylabel() for axes in figure.axes if axes.get_ylabel()), None)
        name = repr(name or [words for words, _, _ in drawn[-2:]])
        faults.extend(f"The figure of {name}: {fault}" for fault in list(figure_faults(figure, drawn))[:5])
        return files

    def checked_render(title, sections, facts):
        faults.extend(f"{title} {fault}" for fault in text_faults(sections))
        return render(title, sections, facts)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Text, "draw", noted_draw)
        patch.setattr(saving, "figure_files", checked_save)
        patch.setattr(results, "render_report", checked_render)
        yield faults
    assert not faults, "\n".join(faults)
