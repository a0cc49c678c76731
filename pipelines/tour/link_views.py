"""How the tour's three links are shown."""

from typing import cast

from rholink.pipelines.noise.verdicts import half_interval
from rholink.pipelines.report.figures import difference_label, interval_of, paired_differences
from rholink.pipelines.report.page import Picture, Section, Table
from rholink.pipelines.report.style import add_footnote
from rholink.pipelines.scores import ACCURACY, PSNR, SSIM, Score
from rholink.pipelines.transcoding.results import CodeFacts, Received
from rholink.pipelines.transcoding.views.parts import grid_picture

from .links import TouredLink, TouredLinks

_SHOWN = (PSNR, SSIM, ACCURACY)


def named(links: TouredLinks) -> dict[str, TouredLink]:
    return {"The paper's link": links.paper, "Coded": links.coded, "Coded, on Bell pairs": links.entangled}


def runs(link: TouredLink) -> dict[str, Received]:
    return {"formula": link.closed_form, "Aer": link.circuits}


def answer(links: TouredLinks) -> str:
    paper, coded, entangled = (
        each.closed_form.scores()[PSNR.key].text(PSNR, error=False) for each in named(links).values()
    )
    gain, left = (cast(Score, each) for each in (links.entangled.gain, links.entangled.circuits_gain))
    return (
        f"From {links.copies:,} copies at ε = {links.epsilon:g}, a digit arrives with a PSNR of {paper} by "
        f"the paper's link, {coded} with an error-correcting code, and {entangled} with that code on Bell "
        f"pairs, which are assumed to be shared without noise. The pairs add "
        f"{gain.text(PSNR, difference=True)} by the formula, and {left.text(PSNR, difference=True)} on Aer."
    )


def conditions(links: TouredLinks) -> str:
    pairs = cast(CodeFacts, links.entangled.circuits.digital).pairs
    return (
        f"Each link sends the same {links.images:,} unseen images ({links.source}), in as many copies of "
        f"{links.dimension} levels, through the same depolarizing channel. The last also spends {pairs:,} "
        "Bell pairs on each image."
    )


def section(links: TouredLinks) -> Section:
    code = cast(CodeFacts, links.entangled.circuits.digital)
    text = (
        f"{conditions(links)} Without pairs the channel can carry {code.unassisted_bits:,.0f} bits in those "
        f"copies. With them it can carry {code.information_bits:,.0f}, and Aer's noise leaves "
        f"{code.noisy_bits:,.0f} of those."
    )
    origins = [f"{name} ({link.model}): {link.circuits.origin}." for name, link in named(links).items()]
    items: list[Table | Picture] = [_table(links), _received_picture(links), *_gains_picture(links)]
    return Section("Images: three links", text, items, ["\n".join(origins)])


def _table(links: TouredLinks) -> Table:
    rows = [
        [
            name if where == "formula" else "",
            where,
            *(run.scores()[each.key].text(each, unit=False) for each in _SHOWN),
            run.digital and run.digital.carried_bits,
            run.digital and run.digital.untrusted,
        ]
        for name, link in named(links).items()
        for where, run in runs(link).items()
    ]
    caption = (
        "± is one standard error over images. Outcomes are sampled in every row, and Aer adds its noise to "
        "the channel's. A block is untrusted if the decoder doubts it; the scores include those."
    )
    columns = ["Link", "Run on", *(each.heading for each in _SHOWN), "Bits sent", "Untrusted blocks"]
    return Table(columns, rows, caption)


def _received_picture(links: TouredLinks) -> Picture:
    rows = {
        f"{name}: {link.circuits.scores()[PSNR.key].text(PSNR, error=False)}": link.circuits.received
        for name, link in named(links).items()
    }
    caption = (
        "Digits picked by class, not by quality, with each link's mean PSNR on Aer. A wrong class is orange."
    )
    picture = grid_picture("transcoder-received", links.sent, rows, caption)
    add_footnote(
        picture.figure, f"(Simulated on Aer: ε = {links.epsilon:g}, {links.copies:,} copies an image)"
    )
    return picture


def _gains_picture(links: TouredLinks) -> list[Picture]:
    rows = {
        f"{name}, {where}": interval_of(PSNR, gain.value, half_interval(gain, links.images))
        for name, link in (("Coded − paper's", links.coded), ("Pairs − coded", links.entangled))
        for where, gain in (("formula", link.gain), ("Aer", link.circuits_gain))
        if gain and gain.error is not None
    }
    caption = "What the code adds to the paper's link, and the Bell pairs to the code, paired image by image."
    label = difference_label(PSNR, "simulated gain")
    return [Picture("transcoder-gains", paired_differences(rows, label), caption)] if rows else []
