"""A figure's three files: a PNG, a PDF, and the numbers that it plots."""

import io

from matplotlib.figure import Figure

from .numbers import plotted_csv

_MOST_VECTOR_MARKS = 2000


def figure_files(figure: Figure) -> dict[str, bytes]:
    """By suffix. The same figure gives the same bytes."""
    if engine := figure.get_layout_engine():  # Otherwise each file would work the layout out again.
        engine.execute(figure)
        figure.set_layout_engine(None)
    for each in (each for axes in figure.axes for each in axes.collections):
        if len(each.get_offsets()) > _MOST_VECTOR_MARKS:  # type: ignore[arg-type]
            each.set_rasterized(True)
    png, pdf = io.BytesIO(), io.BytesIO()
    figure.savefig(png, format="png", pil_kwargs={"compress_level": 3})
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    numbers = plotted_csv(figure)
    return {".png": png.getvalue(), ".pdf": pdf.getvalue()} | ({".csv": numbers} if numbers else {})
