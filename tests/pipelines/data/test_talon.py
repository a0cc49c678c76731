import os
from pathlib import Path

import numpy as np
import pytest

from rholink.pipelines.data.beams import FEATURE_NAMES
from rholink.pipelines.data.sectors import STOCK_SECTORS
from rholink.pipelines.data.source import load_split
from rholink.pipelines.data.tables import read_features, read_table
from rholink.quantum.errors import InputError

ONE, TWO = "02:00:00:00:0a:01", "02:00:00:00:0b:02"


def readings(sweeps, seed=0):
    return np.random.default_rng(seed).integers(-40, 120, (sweeps, 36)) / 4


def frames(snrs, *, sender=ONE, old=False, first=1, extra=""):
    """The firmware's rows, with the decimal field wrong for negative values as it is there."""
    rows = []
    for counter, sweep in enumerate(snrs, start=first):
        for place, (sector, snr) in enumerate(zip(STOCK_SECTORS, sweep, strict=True)):
            if np.isnan(snr):
                continue
            raw = int(snr * 16) & 0xFFFF
            rows.append(
                f"  [sec: {sector:2} rssi: 30000 snr: {int(snr * 4):3} qdB ({int(snr):2} dB) src: {sender}]"
                if old
                else f" [{counter:4} {extra}src: {sender} sec: {sector:3} cdown: {35 - place:3} dir: 0 "
                f"snr: {raw / 16:6.2f} dB (0x{raw:04x})]"
            )
    return rows


def log(rows, polls=None, *, by_slot=False):
    """What polling a ring of 256 rows gives after each of `polls` rows have arrived."""
    text = ""
    for end in polls or [len(rows)]:
        held = range(max(end - 256, 0), end)
        order = sorted(held, key=lambda index: index % 256) if by_slot else held
        text += f"Counter: {end // 36} swps, {end} pkts\nSector Sweep Dump: {{\n"
        text += "".join(rows[index] + "\n" for index in order) + "}\n\n"
    return text


@pytest.fixture
def read(tmp_path):
    def read_log(text, names=FEATURE_NAMES, **options):
        (tmp_path / "log.txt").write_bytes(text.encode())
        return read_features(tmp_path / "log.txt", names, **options)

    return read_log


@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize("by_slot", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_overlapping_dumps_give_each_sweep_once(read, old, by_slot, seed):
    snrs = readings(40, seed)
    steps = np.random.default_rng(seed).integers(0, 240, 40).cumsum() + 1
    polls = [*steps[steps < 1440].tolist(), 1440, 1440]
    np.testing.assert_array_equal(read(log(frames(snrs, old=old), polls, by_slot=by_slot)).features, snrs)


@pytest.mark.parametrize("old", [False, True])
def test_a_first_dump_that_has_wrapped_is_put_in_order(read, old):
    snrs = readings(20)
    dataset = read(log(frames(snrs, old=old), [256 + 72, 500, 710], by_slot=True))
    np.testing.assert_array_equal(dataset.features, snrs[2:19])


def test_cut_sweeps_are_left_out_and_unheard_sectors_are_nan(read):
    snrs = readings(30)
    snrs[5, 7] = snrs[6, 0] = snrs[29, 3] = np.nan
    rows = frames(snrs)
    dataset = read(log(rows, [300, len(rows)], by_slot=True))
    np.testing.assert_array_equal(dataset.features, snrs[[*range(2, 8), *range(23, 30)]])
    assert dataset.notes[0].endswith("only part of them: 3.")
    assert dataset.labels is None


def test_a_restarted_counter_loses_nothing(read):
    before, after = readings(6), readings(5, seed=1)
    dataset = read(log(frames(before)) + log(frames(after)))
    np.testing.assert_array_equal(dataset.features, np.concatenate([before, after]))


def test_forks_line_ends_and_a_torn_last_row(read):
    snrs = readings(3)
    rows = frames(snrs, extra="ctr: 7 tmstmp: 123456 ")
    text = log(rows).replace("\n", "\r\n\r\n") + "Sector Sweep Dump: {\n" + rows[0][:-12]
    np.testing.assert_array_equal(read(text).features, snrs)
    with pytest.raises(InputError, match=r"log\.txt, row 4: not a whole row"):
        read(log([rows[0], rows[1][:-12], *rows[2:]]))


@pytest.mark.parametrize("old", [False, True])
def test_a_sender_must_be_chosen_among_several(read, old):
    one, two = readings(3), readings(3, seed=1)
    mixed = zip(frames(one, old=old), frames(two, sender=TWO, old=old), strict=True)
    text = log([row for pair in mixed for row in pair])
    np.testing.assert_array_equal(read(text, sender=ONE.upper().replace(":", "-")).features, one)
    np.testing.assert_array_equal(read(text, sender="0b:02").features, two)
    with pytest.raises(InputError, match=r"several senders; choose with --sender among .*\(3 sweeps\)"):
        read(text)
    with pytest.raises(InputError, match="no such sender"):
        read(text, sender="ff")


def test_prediction_takes_the_models_sectors(read):
    snrs = readings(2)
    dataset = read(log(frames(snrs)), ["sector_63", "sector_40", "sector_00"])
    np.testing.assert_array_equal(dataset.features, np.stack([snrs[:, -1], [np.nan] * 2, snrs[:, 0]], axis=1))
    with pytest.raises(InputError, match="holds Talon sectors"):
        read(log(frames(snrs)), ["beam_00"])
    with pytest.raises(InputError, match="one Talon log, without labels"):
        read(log(frames(snrs)), labelled=True)


@pytest.fixture
def folder(tmp_path):
    root = tmp_path / f"lab {ONE.replace(':', '')}"
    for seed, (label, session) in enumerate((a, b) for a in ("sit", "stand") for b in (10, 2, 1)):
        (root / label).mkdir(parents=True, exist_ok=True)
        (root / label / f"{session} {TWO.replace(':', '-')}.txt").write_text(log(frames(readings(4, seed))))
    (root / "README.txt").write_text("Two poses.")
    (root / "sit" / "._1.txt").write_bytes(b"\xff")
    return root


def test_a_folder_gives_labels_and_sessions_and_no_address(folder):
    data = load_split(folder)
    assert data.train.feature_names == FEATURE_NAMES
    assert data.test.labels.tolist() == ["sit"] * 4 + ["stand"] * 4
    np.testing.assert_array_equal(data.test.features[:4], readings(4, seed=0))
    assert (data.facts["source"], data.facts["test_sessions"]) == ("lab device", ["10 device"])
    assert "0a" not in str(data.facts) and "0b" not in str(data.facts)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("sit/3.txt", "", r"sit/3\.txt holds no rows"),
        ("lie/1.csv", "1,2", r"lie holds no \.txt logs"),
        (f"{TWO.replace(':', '_')}/1.txt", log(frames(readings(1))), "named after a MAC address"),
        ("sit/3.txt", log(frames(readings(1), sender=TWO)), r"sit/3\.txt has no sweeps of the chosen sender"),
    ],
    ids=["empty log", "no logs", "address as class", "other sender"],
)
def test_mistakes_in_a_folder(folder, name, text, message):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text(text)
    with pytest.raises(InputError, match=message):
        read_table(folder, sender=ONE)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\r\n", "\r", "\r\r\n"])
def test_logs_saved_on_other_systems(tmp_path, encoding, line_end):
    for seed, name in enumerate(["assis é/séance 1.TXT", "debout/séance 1.log"]):
        (tmp_path / name).parent.mkdir()
        text = "Début de l'enregistrement\n" + log(frames(readings(3, seed)))
        (tmp_path / name).write_bytes(text.replace("\n", line_end).encode(encoding))
    dataset = read_table(tmp_path)
    np.testing.assert_array_equal(dataset.features, [*readings(3, 0), *readings(3, 1)])
    assert (set(dataset.labels), set(dataset.sessions)) == ({"assis é", "debout"}, {"séance 1"})
    np.testing.assert_array_equal(read_features(tmp_path / name, FEATURE_NAMES).features, readings(3, 1))


def headless(rows, polls, *, slots=256, by_slot=False, padded=False):
    """The dumps without their first and last lines. `padded` prints the slots that are still empty."""
    empty = "  [sec:  0 rssi: 0 snr: 0 qdB (0 dB) src: 00:00:00:00:00:00]"
    lines = []
    for end in polls:
        held = range(end - slots if padded else max(end - slots, 0), end)
        order = sorted(held, key=lambda index: index % slots) if by_slot else held
        lines += [rows[index] if index >= 0 else empty for index in order]
    return "\n".join(lines) + "\n"


@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize(("slots", "by_slot"), [(256, False), (256, True), (122, False), (72, False)])
def test_dumps_without_their_first_and_last_lines_give_each_sweep_once(read, old, padded, slots, by_slot):
    for seed in range(2):
        snrs = readings(30, seed)
        steps = np.random.default_rng(seed).integers(0, slots - 16, 99).cumsum() + 10
        polls = [*steps[steps < 1080].tolist(), 1080, 1080]
        text = headless(frames(snrs, old=old), polls, slots=slots, by_slot=by_slot, padded=padded)
        np.testing.assert_array_equal(read(text).features, snrs)


@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize(
    ("slots", "polls", "whole"),
    [
        (108, [118, 150, 366, 400], [1, 2, 3, 8, 9, 10]),  # Sweep 4 stops at the sector where 7 starts.
        (256, [266, 770], [*range(1, 7), *range(15, 21)]),
        (256, [300, 560], [*range(2, 8), *range(9, 15)]),  # Sweep 8 lacks only its middle.
        (100, [120, 320, 540], [1, 2, 7, 13, 14]),
    ],
)
def test_sweeps_are_not_spliced_across_a_missed_poll(read, old, slots, polls, whole):
    snrs = readings(22)
    dataset = read(headless(frames(snrs, old=old), polls, slots=slots))
    np.testing.assert_array_equal(dataset.features, snrs[whole])


@pytest.mark.parametrize("old", [False, True])
def test_a_plain_stream_of_frames_loses_nothing(read, old):
    snrs = readings(20)
    np.testing.assert_array_equal(read("\n".join(frames(snrs, old=old))).features, snrs)


@pytest.mark.parametrize("start", [1, 17, 35])
def test_an_old_log_may_start_in_mid_sweep_and_lack_a_first_sector(read, start):
    snrs = readings(6)
    snrs[2, 0] = snrs[3, 35] = np.nan
    np.testing.assert_array_equal(read(log(frames(snrs, old=True)[start:])).features, snrs[1:])


@pytest.mark.parametrize("orders", [[35, *range(35)], [*range(35, -1, -1)], None])
def test_old_sweeps_in_other_orders(read, orders):
    snrs, rng = readings(5), np.random.default_rng(0)
    sweeps = np.reshape(frames(snrs, old=True), (5, 36))
    rows = [row for sweep in sweeps for row in sweep[orders or rng.permutation(36)]]
    np.testing.assert_array_equal(read(log(rows)).features, snrs)


@pytest.mark.parametrize("write", [log, headless])
def test_a_dump_that_breaks_off_adds_no_copies(read, write):
    snrs = readings(10)
    text = write(frames(snrs, old=True), [200, 360, 360])
    np.testing.assert_array_equal(read("\n".join(text.splitlines()[:-100])).features, snrs)


def test_a_frame_without_signal_was_not_heard(read):
    snrs = readings(3)
    snrs[1, 4] = snrs[2, 35] = snrs[0, 9] = 0
    rows = frames(snrs, old=True)
    for place in (36 + 4, 72 + 35):
        rows[place] = rows[place].replace("30000", "    0")
        snrs.flat[place] = np.nan
    np.testing.assert_array_equal(read(log(rows)).features, snrs)


def test_a_leading_ctr_counts_the_sweeps(read):
    snrs = readings(2)
    snrs[0, 18:] = snrs[1, :18] = np.nan
    rows = [row.replace("[", "[ctr: ") for row in frames(snrs)]
    np.testing.assert_array_equal(read(log(rows)).features, snrs)


def test_the_shared_log_without_dump_marks():
    path = Path(__file__).parents[4] / "shared" / "cases" / "headless_dumps.txt"
    if not path.exists():
        pytest.skip("headless_dumps.txt is not beside the checkout")
    features = read_features(path, [f"sector_{sector:02d}" for sector in (0, *range(4, 64))]).features
    assert features[:, 0].tolist() == [1, 2, 3, 4, 5, 6, 7]
    assert np.argwhere(np.isnan(features)).tolist() == [[3, 2], [3, 3]]


def test_names_stay_distinct_without_their_addresses_or_odd_bytes(tmp_path):
    stems = ["02-00-00-00-00-07", "0200000000b8", "24-03-01-10-30-00"]
    for label in (b"sit\xe9", b"sit\xe8"):
        (tmp_path / os.fsdecode(label)).mkdir()
        for stem in stems:
            (tmp_path / os.fsdecode(label) / f"{stem}.txt").write_text(log(frames(readings(1))))
    dataset = read_table(tmp_path, features="sector_6*", drop="sector_63")
    assert set(dataset.sessions) == {"device 1", "device 2", stems[2]}
    assert set(dataset.labels) == {r"sit\xe8", r"sit\xe9"}
    assert dataset.feature_names == ("sector_60", "sector_61", "sector_62")
