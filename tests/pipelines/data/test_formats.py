"""Each format gives the clean table's rows, and refuses a damaged or oversized file in one line."""

import io
import struct
import zipfile
from pathlib import Path

import h5py
import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io

from rholink.pipelines.data import files
from rholink.pipelines.data.matlab import open_matlab
from rholink.pipelines.data.tables import matlab, read_features, read_table
from rholink.quantum.errors import InputError

RNG = np.random.default_rng(0)
PARTS = RNG.integers(-60, 60, (12, 6, 2))  # Imaginary, real.
CSI = PARTS[..., 1] + 1j * PARTS[..., 0]
X = np.sqrt((PARTS**2).sum(axis=2))
Y, SESSION = np.tile(["sit", "left arm"], 6), np.repeat([1, 2, 10], 4)
NAMES = [f"subcarrier_{number}" for number in range(6)]
FRAME = pd.DataFrame(X, columns=NAMES).assign(label=Y, session=SESSION)
ARRAYS = {"X": X, "y": Y, "session": SESSION}
CELLS = ARRAYS | {"y": Y.astype(object)}
UNITS = ["dBm"] * 6 + ["", "-"]
ESP_CSI = (
    "type,id,mac,rssi,rate,sig_mode,mcs,bandwidth,smoothing,not_sounding,aggregation,stbc,fec_coding,sgi,"
    "noise_floor,ampdu_cnt,channel,secondary_channel,local_timestamp,ant,sig_len,rx_state,len,first_word,data"
)
SCIPY_SAMPLES = Path(scipy.io.matlab.__file__).parent / "tests" / "data"


def packet(row, mac="02:00:5e:10:00:01", first_word=0, parts=None):
    array = ",".join(map(str, PARTS[row].ravel() if parts is None else parts))
    fields = f"{-40 - row * 7 % 5},11,1,{row % 7},1,0,1,0,1,0,0,-93,0,13,2,{2751923 + 999 * row},0,67,0,12"
    return f'CSI_DATA,{row},{mac},{fields},{first_word},"[{array}]"'


def tool_packet(row):
    array = " ".join(map(str, PARTS[row].ravel()))
    return (
        f"CSI_DATA,AP,02:00:5E:10:00:01,-73,11,1,0,1,1,1,0,0,0,0,-93,0,1,1,{row},0,101,0,0,80.3,12,[{array} ]"
    )


def save_73(path, **arrays):
    """In the layout of MATLAB's `save -v7.3`."""

    def put(group, name, values):
        kind = {"O": "cell", "U": "char"}.get(values.dtype.kind, "double")
        if kind == "cell":
            cells = [put(refs, f"{name}{n}", np.array([text])).ref for n, text in enumerate(values)]
            values = np.array(cells, h5py.ref_dtype)[:, None]
        elif kind == "char":
            values = np.array([[*map(ord, text.ljust(max(map(len, values))))] for text in values], np.uint16)
        elif values.dtype.kind == "c":
            values = np.rec.fromarrays([values.real, values.imag], names="real,imag")
        node = group.create_dataset(name, data=np.atleast_2d(values).T)
        node.attrs["MATLAB_class"] = np.bytes_(kind)
        return node

    with h5py.File(path, "w", userblock_size=512) as file:
        refs = file.create_group("#refs#")
        for name, values in arrays.items():
            values(file, name) if callable(values) else put(file, name, values)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


def save_workbook(path, rows=None):
    book = openpyxl.Workbook()
    book.active.append(["Recorded in room", 4])
    page = book.create_sheet("Data")
    for row in rows or [["Beams"], [], list(FRAME), UNITS, *FRAME.to_numpy().tolist()]:
        page.append([None, *row])
    page["Z40"].number_format = "0.00"
    book.save(path)


def save_npy(path):
    for word, values in ARRAYS.items():
        np.save(path.with_name(path.name.replace("X", word)), values)


def text(content):
    return lambda path: path.write_text(content)


def with_cells(write, **options):
    return text(FRAME.assign(**{n: [*map(write, CSI[:, c])] for c, n in enumerate(NAMES)}).to_csv(**options))


def with_arrays(write, values=X):
    return FRAME[["label", "session"]].assign(subcarrier=[*map(write, values)])


HEADER, BODY = FRAME.to_csv(index=False).split("\n", 1)
LOG = [f"{ESP_CSI},label,session", *(f"{packet(row)},{Y[row]},{SESSION[row]}" for row in range(12))]
FORMATS = {
    "plain.xlsx": lambda path: FRAME.to_excel(path),
    "untidy.xlsx": save_workbook,
    "chars.mat": lambda path: scipy.io.savemat(path, ARRAYS),
    "cells.mat": lambda path: scipy.io.savemat(path, CELLS | {"X": CSI}, do_compression=True),
    "struct.mat": lambda path: scipy.io.savemat(path, {"day": {"csi": X.T, "labels": Y, "session": SESSION}}),
    "chars73.mat": lambda path: save_73(path, **ARRAYS),
    "cells73.mat": lambda path: save_73(path, **CELLS | {"X": CSI.reshape(12, 2, 3)}),
    "X_train.npy": save_npy,
    "fields.npy": lambda path: np.save(path, FRAME.to_records(column_dtypes={"label": "U8"})),
    "windows.npz": lambda path: np.savez(path, **ARRAYS | {"X": X.reshape(12, 3, 2)}),
    "complex.npz": lambda path: np.savez(path, **ARRAYS | {"X": CSI.astype(np.complex64)}),
    "python.csv": with_cells(str),
    "matlab.csv": with_cells(lambda z: f"{z.real:g}{z.imag:+g}i"),
    "spaced.csv": with_cells(lambda z: f"{z.real:.3e} + {z.imag:.3e}i", sep=";"),
    "units.csv": text(f"{HEADER}\n{','.join(UNITS)}\n{BODY}"),
    "brackets.csv": text(f"Beams\n{HEADER}\n{'[dB],' * 6}[-],[-]\n{BODY}"),
    "dashes.csv": text(f"{HEADER}\n{'-,' * 6},\n{BODY}"),
    "lists.csv": text(with_arrays(np.ndarray.tolist).to_csv()),
    "bare.csv": text(with_arrays(np.ndarray.tolist).to_csv().replace('"', "")),
    "wrapped.csv": text(with_arrays(lambda row: np.array2string(row, 30, 14)).to_csv()),
    "complex_lists.csv": text(with_arrays(np.ndarray.tolist, CSI).to_csv()),
    "lists.parquet": lambda path: with_arrays(list).to_parquet(path),
    "esp32.csv": text("\n".join(LOG)),
    "esp32_spaced.csv": text("\n".join(LOG).replace(",", ", ")),
    "esp32.xlsx": lambda path: pd.read_csv(io.StringIO("\n".join(LOG))).to_excel(path, index=False),
}


def refused(path, message, **options):
    with pytest.raises(InputError, match=message) as raised:
        read_table(path, **options)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_gives_the_clean_table(tmp_path, name):
    FORMATS[name](path := tmp_path / name)
    trained = read_table(path)
    for dataset in (trained, read_features(path, trained.feature_names), read_features(path, NAMES)):
        np.testing.assert_allclose(dataset.features, X, rtol=1e-13)
        assert dataset.labels.tolist() == Y.tolist()
        assert dataset.sessions.tolist() == SESSION.astype(str).tolist()


@pytest.mark.parametrize("name", [name for name in FORMATS if not name.endswith(".csv")])
def test_a_file_that_was_cut_short_is_refused(tmp_path, name):
    FORMATS[name](path := tmp_path / name)
    whole = path.read_bytes()
    for size in (0, 60, len(whole) // 2, len(whole) - 9):
        path.write_bytes(whole[:size])
        refused(path, "damaged")


@pytest.mark.parametrize("name", ["testhdf5_7.4_GLNX86.mat", "testmatrix_7.4_GLNX86.mat"])
def test_files_that_matlab_itself_wrote(name):
    if not (SCIPY_SAMPLES / name).exists():
        pytest.skip("SciPy was installed without its tests")
    with open_matlab(SCIPY_SAMPLES / name, name) as arrays:
        first_row = arrays.read(arrays.names[0])[0]
    np.testing.assert_allclose(first_row, np.arange(9) * np.pi / 4 if "hdf5" in name else [1, 2, 3, 4, 5])


def test_channels_name_the_readings_of_a_window(tmp_path):
    np.savez(tmp_path / "a.npz", **ARRAYS | {"X": X.reshape(12, 3, 2)}, feature_names=["near", "far"])
    assert read_table(tmp_path / "a.npz").feature_names[:3] == ("near_t0", "far_t0", "near_t1")


def test_options_name_an_array_a_file_or_a_column(tmp_path):
    np.save(tmp_path / "all.npy", np.c_[X, SESSION, Y == "sit"])
    np.save(tmp_path / "poses.npy", Y)
    by_number = read_table(tmp_path / "all.npy", label="8", session="7")
    np.testing.assert_array_equal(by_number.features, X)
    assert by_number.labels.tolist() == ["1", "0"] * 6
    assert read_table(tmp_path / "all.npy", label="poses.npy").labels.tolist() == Y.tolist()
    refused(tmp_path / "all.npy", "no array 'y'")
    scipy.io.savemat(tmp_path / "a.mat", {"rss": X, "position": PARTS[:, 0]})
    located = read_table(tmp_path / "a.mat", target="position")
    np.testing.assert_array_equal(located.targets, PARTS[:, 0])
    assert located.target_names == ("position_1", "position_2")
    refused(tmp_path / "a.mat", "no array 'X', only 'rss', 'position'")


def test_units_under_a_header_of_unknown_names(tmp_path):
    (path := tmp_path / "a.csv").write_text("near,far\ndBm,dBm\n-1.5,-2\n-3,-4\n" * 2)
    assert read_features(path, ["x0", "x1"]).features.tolist() == [[-1.5, -2], [-3, -4]] * 2
    path.write_text("label,near,far\nsit,bad,worse\nsit,-1.5,-2\nstand,-3,-4\n")
    refused(path, "row 2, column 'near': 'bad' is not a number")


def test_mistakes_in_cells_are_placed(tmp_path):
    rows = [list(FRAME), *FRAME.to_numpy().tolist()]
    rows[4][1] = "#DIV/0!"
    save_workbook(tmp_path / "a.xlsx", rows)
    refused(tmp_path / "a.xlsx", "row 5, column 'subcarrier_1': '#DIV/0!' is not a number")
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        FRAME.to_excel(book, sheet_name="Monday")
        FRAME.to_excel(book, sheet_name="Friday")
    refused(tmp_path / "a.xlsx", "'Monday', 'Friday' begin alike")
    for cell, message in [("[1 2]", "2 values where most rows have 3"), ("[1 2- 3]", "'2-' is not a number")]:
        (path := tmp_path / "a.csv").write_text(f"label,a,b\nx,[1 2 3],.5\ny,[4 5 6],.2\nx,{cell},.7\n")
        refused(path, f"row 4, column 'a': {message}")
        assert read_table(path, drop="a").feature_names == read_table(path, features="b").feature_names
    path.write_text("label,a\n1+1j,1+2j\n1-1j,1+2jj\n")
    refused(path, "row 3, column 'a': '1.2jj' is not a number")


def test_a_cell_without_its_array_is_missing(tmp_path):
    (path := tmp_path / "a.csv").write_text("label,a\nx,\ny,[4 5]\nx,[]\ny,[nan 2]\n")
    np.testing.assert_array_equal(
        read_table(path).features, [[np.nan] * 2, [4, 5], [np.nan] * 2, [np.nan, 2]]
    )


def test_a_name_chooses_a_whole_array_or_its_elements(tmp_path):
    FORMATS["esp32.csv"](path := tmp_path / "a.csv")
    assert read_table(path, features="data,rssi").feature_names == ("rssi", *NAMES)
    assert read_table(path, drop="subcarrier_[01]").feature_names == tuple(NAMES[2:])


@pytest.mark.parametrize("write", [packet, tool_packet])
def test_a_serial_log_without_a_header(tmp_path, write):
    lines = [write(row).encode() for row in range(12)]
    noise = [b"\x81\0ets Jun  8 2016", b"\x1b[0;32mI (312) wifi: mode : sta, 1, 2\x1b[0m", lines[0][40:]]
    torn = [lines[3][:70] + lines[4], lines[5][:-9]]
    (path := tmp_path / "a.log").write_bytes(b"\r\n".join([*noise, *lines[:6], noise[1], *lines[6:], *torn]))
    dataset = read_features(path, NAMES)
    np.testing.assert_allclose(dataset.features, X)
    assert "Torn packets skipped in a.log: 2." in dataset.notes
    path.write_bytes(b"\n".join([*lines, *torn, *torn]))
    with pytest.raises(InputError, match="damaged: 4 of its 16 packets are torn, first in row 13"):
        read_features(path, NAMES)


def test_packets_of_other_senders_and_kinds(tmp_path):
    other = packet(0, mac="02:00:5e:10:00:02")
    lines = [ESP_CSI, packet(0, first_word=1), other, packet(1), other, packet(2, parts=[1, 2]), packet(2)]
    (path := tmp_path / "a.csv").write_text("\n".join(lines))
    with pytest.raises(InputError, match="several senders; choose with --sender"):
        read_features(path, NAMES)
    dataset = read_features(path, NAMES, sender="00:01")
    np.testing.assert_allclose(dataset.features.ravel(), [np.nan, np.nan, *X[:3].ravel()[2:]])
    assert "another length than 12: 1." in " ".join(dataset.notes)
    assert "5e" not in " ".join(dataset.notes)


def test_huge_declared_shapes_are_refused_unread(tmp_path):
    with (tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(
            file, {"descr": "<f8", "fortran_order": False, "shape": (10**9, 9, 9)}
        )
    scipy.io.savemat(tmp_path / "a.mat", ARRAYS)
    small = (tmp_path / "a.mat").read_bytes()
    (tmp_path / "a.mat").write_bytes(
        small.replace(struct.pack("<2i", 12, 6), struct.pack("<2i", 10**9, 9), 1)
    )
    save_73(
        tmp_path / "b.mat", X=lambda file, name: file.create_dataset(name, (9, 10**9), "f8", chunks=(9, 9))
    )
    save_73(
        tmp_path / "c.mat", X=X, y=lambda file, name: file.create_dataset(name, (1, 10**9), h5py.ref_dtype)
    )
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD9999"] = 1, 2
    book.save(tmp_path / "a.xlsx")
    for name in ("a.npy", "a.mat", "b.mat", "c.mat", "a.xlsx"):
        refused(tmp_path / name, "limit")


def test_files_that_unpack_to_too_much_are_refused(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(2**22))
    refused(tmp_path / "a.xlsx", "unpacks to 4,194,304 bytes, over the limit")
    scipy.io.savemat(tmp_path / "a.mat", {"day": {"X": np.zeros((999, 99))}}, do_compression=True)
    monkeypatch.setattr(files, "MAX_BYTES", 10**5)
    with (
        pytest.raises(InputError, match=r"unpacked, holds .* over the limit"),
        open_matlab(tmp_path / "a.mat", "a"),
    ):
        pass


def test_a_matlab_file_that_crashes_its_reader_is_refused(tmp_path, capfd):
    matlab._reader.cache_clear()  # A reader from an earlier test would write past `capfd`.
    scipy.io.savemat(path := tmp_path / "a.mat", ARRAYS)
    whole = path.read_bytes()
    path.write_bytes(whole.replace(struct.pack("<2i", 9, X.nbytes), struct.pack("<2i", 0, X.nbytes), 1))
    refused(path, "damaged")
    assert not capfd.readouterr().err
    path.write_bytes(whole)
    np.testing.assert_array_equal(read_table(path).features, X)


def test_a_matlab_file_cannot_name_another_file(tmp_path):
    (other := tmp_path / "private").write_bytes(X.tobytes())
    save_73(
        tmp_path / "a.mat",
        X=lambda file, name: file.create_dataset(name, (6, 12), "f8", external=[(other, 0, X.nbytes)]),
        y=Y,
    )
    refused(tmp_path / "a.mat", "'X' is no plain array")
