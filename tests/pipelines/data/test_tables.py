import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rholink.pipelines.data import files
from rholink.pipelines.data.tables import delimited, read_features, read_table
from rholink.quantum.errors import InputError

REAL = Path(__file__).parents[4] / "shared" / "data"
CLEAN = """session,label,rss_a,rss_b
1,sit,-1.5,20.25
1,left arm,2.75,-3.0
2,sit,0.5,1234.5
2,left arm,-7.25,0.125
10,sit,3.0,4.5
10,left arm,1.0,-8.5
"""
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
BODY = "".join(ROWS)
FRAME = pd.read_csv(io.StringIO(CLEAN))
NAMES = ["rss_a", "rss_b"]
EUROPEAN = FRAME.to_csv(index=False, sep=";", decimal=",")


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


def assert_clean(dataset):
    np.testing.assert_array_equal(dataset.features, FRAME[NAMES])
    assert dataset.labels.tolist() == FRAME.label.tolist()
    assert dataset.sessions.tolist() == ["1", "1", "2", "2", "10", "10"]


def real(name):
    if not (REAL / name).exists():
        pytest.skip(f"{name} is not beside the checkout")
    return REAL / name


SAME_TABLE = {
    "clean": CLEAN,
    "totals at the foot": CLEAN + "\n,Total,-1.5,1247.875\nAverage:,,-0.25,208\n",
    "semicolons and decimal commas": EUROPEAN,
    "thousands points": EUROPEAN.replace("1234,5", "1.234,5"),
    "thousands spaces": EUROPEAN.replace("1234,5", "1\xa0234,5"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "bars": FRAME.to_csv(index=False, sep="|"),
    "aligned with spaces": FRAME.to_csv(index=False, sep=" ").replace(" ", "   "),
    "spaces round separators": CLEAN.replace(",", " , "),
    "all quoted": FRAME.to_csv(index=False, quoting=1),
    "mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "titles": "Poses, room 2,,\nRate,20\n\n" + CLEAN,
    "title as wide as the table": "Poses,lab,2024,v2\n" + CLEAN,
    "Excel's separator line": "sep=;\n" + EUROPEAN,
    "comments": "# by label, then session\n" + HEADER + "# first day\n" + BODY + "% end\n",
    "header in a comment": "# " + CLEAN,
    "announced empty column": f"# Columns: {HEADER.strip()},spare\n" + BODY.replace("\n", ",\n"),
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": HEADER + BODY.replace("\n", ",,\n"),
    "header's case and spaces": " Session ,LABEL,RSS A,Rss_B\n" + BODY,
    "joined files": HEADER + "".join(ROWS[:3]) + "\ufeff" + HEADER + "".join(ROWS[3:]),
    "pandas index": FRAME.to_csv(),
    "index called #": FRAME.to_csv(index_label="#"),
    "R's row names": FRAME.set_axis(range(1, 7)).to_csv(index_label=False),
    "remarks": FRAME.assign(remarks=["", "two\nlines", "ok, fine", "", "", ""]).to_csv(index=False),
    "sessions as floats": FRAME.astype({"session": float}).to_csv(index=False),
    "minus signs": CLEAN.replace("-", "−"),
}


@pytest.mark.parametrize("text", SAME_TABLE.values(), ids=SAME_TABLE)
def test_untidy_files_give_the_clean_table(saved, text):
    assert_clean(read_table(saved(text)))
    assert_clean(read_features(saved(text), NAMES))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("name", ["süß", "Été", "año", "µ°", "€ – “x”", "Ångström±²"])
@pytest.mark.parametrize("rows_before", [0, 500])
def test_encodings_give_the_same_names(saved, encoding, name, rows_before):
    text = (CLEAN + BODY * rows_before + f"10,{name},1,2\n").replace(",", "\t").replace("\n", "\r\n")
    dataset = read_table(saved(text.encode(encoding), "mes données 1.TXT"))
    assert (dataset.labels[-1], dataset.sessions[0], dataset.feature_names) == (name, "1", tuple(NAMES))
    assert any("Windows-1252" in note for note in dataset.notes) == (encoding == "cp1252")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["−1", "座る", "сидеть", "°", "😀", "Ã©"])
def test_unicode_is_never_taken_for_a_code_page(saved, encoding, name):
    dataset = read_table(saved(f"{name},label\n1.5,{name}\n0.5,b\n".encode(encoding)))
    assert (dataset.feature_names, dataset.labels[0]) == ((name,), name)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 1000),
    width=st.integers(1, 5),
    separator=st.sampled_from([",", ";", "\t", " ", "|"]),
    decimal=st.sampled_from(".,"),
    quoting=st.sampled_from([0, 1]),
    index=st.booleans(),
    top=st.sampled_from(["", "My recordings\n\n", "# rate: 20 Hz\n"]),
    label_first=st.booleans(),
)
def test_whatever_pandas_writes_reads_back(
    tmp_path_factory, seed, width, separator, decimal, quoting, index, top, label_first
):
    values = np.random.default_rng(seed).normal(0, 50, (8, width))
    frame = pd.DataFrame(values).add_prefix("beam ")
    frame.insert(0 if label_first else width, "label", ["NA", "None", "a, b", 'say "hi"'] * 2)
    path = tmp_path_factory.mktemp("table") / "table.csv"
    text = frame.to_csv(sep=separator, decimal=decimal, quoting=quoting, index=index, index_label="index")
    path.write_text(top + text)
    dataset = read_table(path)
    np.testing.assert_array_equal(dataset.features, values)
    assert dataset.labels.tolist() == frame.label.tolist()


MISTAKES = {
    "row 6, column 'rss_b': 'loud' is not a number": "# note\n\n" + CLEAN.replace("1234.5", "loud"),
    "row 2, column 'rss_a': 'x' is not a number": CLEAN.replace("-1.5,20.25", "x,y"),
    "row 2, column 'rss_a': '1 dB' is not a number": FRAME.assign(rss_a="1 dB").to_csv(index=False),
    "row 4, column 'rss_b': -inf is infinite": CLEAN.replace("1234.5", "-inf"),
    "row 4, column 'rss_b': 1e.200 is infinite or too large": CLEAN.replace("1234.5", "1e200"),
    "row 4: 3 columns where the header has 4": CLEAN.replace(",1234.5", ""),
    "row 4: 5 columns where the header has 4": CLEAN.replace("1234.5", "1234,5"),
    "row 2: 4 columns where the header has 3": "session,label,rss_a\n" + BODY,
    "row 1: 3 columns where other rows have 4": "1,sit,2.5\n" + BODY,
    "row 1, column 2: 'x' is not a number": "a,x,1.5\nb,2.5,3.5\na,0.5,1.5\nb,1.5,0.5\n",
    "row 3, column 'label': the label is missing": CLEAN.replace("left arm", "", 1),
    "row 4, column 'label': the label is missing": "a,label\n.5,0\n.2,1\n.7,nan\n",
    "row 4, column 'label': 'sit' and 'Sit' differ only in case": CLEAN.replace("sit", "Sit", 1),
    r"'sit' and 'sit\.' differ only in case or form": CLEAN.replace("sit", "sit.", 1),
    "'sit' and 'ｓｉｔ' differ": CLEAN.replace("sit", "ｓｉｔ", 1),
    r"'sit' and 'sit.u200b' differ": CLEAN.replace("sit", "sit\u200b", 1),
    "row 3: a quoted cell does not end": CLEAN.replace("left arm", '"left arm', 1),
    "row 2: a quoted cell does not end": 'a,label\n.5,"x\n.2,y\n.7,x"\n.1,y\n',
    "row 4: '#2' may start a comment or a row": CLEAN.replace("2,sit", "#2,sit"),
    "row 4, column 'session': the session is missing": CLEAN.replace("2,sit", "#N/A,sit"),
    "row 2, column 'a': '#DIV/0!' is not a number": "a,b,label\n#DIV/0!,,x\n1,2,y\n3,1,x\n",
    "row 2, column 'a': the ',' in '1,234' may mark": "a;label\n1,234;x\n2,345;y\n",
    r"row 3, column 'b': the '\.' in '1.234' may mark": "a;b;label\n0,5;7;x\n2,5;1.234;y\n",
    "only one class, 'sit'": CLEAN.replace("left arm", "sit"),
    "columns 3 and 4 are both named 'rss_a'": CLEAN.replace("rss_b", "RSS a"),
    "column 3 has no name": CLEAN.replace("rss_a", ""),
    "no 'label' column .* --label": CLEAN.replace("label", "pose"),
    "no header, so the label column is unknown": "1.5,2.5,0\n0.5,3.5,1\n",
    "column 1 looks like session numbers; say so with --session 1": BODY,
    "row 1 may be a header or data": "2412,2417,pose\n1.5,2.5,a\n0.5,3.5,b\n",
    "row 1 may be a header or data; give the columns names": "0,1,2\n1,5,3\n0,4,4\n",
    "row 2: 2 columns where the header has 1": "label\n1,5\n2,5\n",
    "no feature columns": "label,session\na,1\nb,2\n",
    "no rows of numbers": HEADER,
    "has no rows": "",
    "row 1 holds a NUL character, so it is not text in UTF-8": CLEAN.encode("utf-16-le"),
    "not text in UTF-8, Windows-1252": CLEAN.encode() + b"\x81\x8d",
}


@pytest.mark.parametrize(("message", "content"), MISTAKES.items(), ids=range(len(MISTAKES)))
def test_a_mistake_gets_one_line_with_its_cause(saved, message, content):
    with pytest.raises(InputError, match=message) as raised:
        read_table(saved(content))
    assert "\n" not in str(raised.value)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.lists(
        st.sampled_from([*'01.,;\t |"#\n\n-x', "label", "nan", "1,5", "2,a\n", HEADER, BODY]), max_size=14
    )
)
def test_any_text_gives_finite_rows_or_an_input_error(tmp_path_factory, pieces):
    path = tmp_path_factory.mktemp("table") / "table.csv"
    path.write_text("".join(pieces))
    try:
        assert np.isfinite(read_table(path).features).all()
    except InputError as error:
        assert "\n" not in str(error)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("absent.csv", {}, "does not exist"),
        ("table.ods", {}, "save it as CSV"),
        ("table.npz", {}, "not an NPZ file"),
        ("table.parquet", {}, "not a Parquet file"),
        ("table.csv", {"label": "pose"}, "no column 'pose' for --label"),
        ("table.csv", {"label": "2", "session": "label"}, "both name column 'label'"),
        ("table.csv", {"sender": "01"}, "is a table"),
    ],
)
def test_wrong_files_and_options_are_named(saved, tmp_path, name, options, message):
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / name if "absent" in name else saved(CLEAN, name), **options)


def test_equal_numbers_are_one_class(saved):
    dataset = read_table(saved("a,label\n.3,1\n.1,1.0\n.4,1.000e+00\n.2,10.0\n.9,0.50\n.5,-0.0\n"))
    assert dataset.labels.tolist() == ["1", "1", "1", "10", "0.5", "0"]


def test_without_a_header_columns_go_by_number(saved):
    assert_clean(read_table(saved(BODY), session="1"))
    assert_clean(read_features(saved(BODY), NAMES, session="1"))
    dataset = read_table(saved("0,1,2\n1.5,2.5,0\n0.5,3.5,1\n"), label="2")
    assert (dataset.feature_names, dataset.labels.tolist()) == (("0", "1"), ["0", "1"])


def test_an_unused_label_column_is_no_feature(saved):
    dataset = read_table(saved("a,label,pose\n.5,0,sit\n.2,1,stand\n"), label="Pose")
    assert (dataset.feature_names, dataset.labels.tolist()) == (("a",), ["sit", "stand"])


def with_column(name, values):
    rng = np.random.default_rng(0)
    return pd.DataFrame({"a": rng.normal(size=60), name: values, "label": ["x", "y"] * 30}).to_csv(
        index=False
    )


NOISE = np.random.default_rng(1).normal(size=60)
CLOCK = np.cumsum(np.abs(NOISE))


@pytest.mark.parametrize(
    ("name", "values"),
    [
        *[
            (name, NOISE)
            for name in ("Time (ms)", "timeStamp", "Unnamed: 0", "user_id", "Sample No.", "index")
        ],
        ("t", np.tile(CLOCK[:10], 6)),
        ("k", np.random.default_rng(2).permutation(60)),
        ("when", pd.date_range("2024-03-01", periods=60, freq="s")),
    ],
)
def test_index_and_time_columns_are_left_out_with_a_note(saved, name, values):
    dataset = read_table(saved(with_column(name, values)))
    assert dataset.feature_names == ("a",)
    assert name in dataset.notes[0]


@pytest.mark.parametrize(
    ("name", "values"), [("rise_time", NOISE), ("T", NOISE), ("beam_index", NOISE), ("feature k", CLOCK)]
)
def test_measurements_with_such_names_stay(saved, name, values):
    assert read_table(saved(with_column(name, values))).feature_names == ("a", name)


@pytest.mark.parametrize("values", [CLOCK, -CLOCK, np.tile(CLOCK[:30], 2), np.arange(60) // 2])
def test_a_clock_under_another_name_is_refused(saved, values):
    with pytest.raises(InputError, match="column 'zeit' keeps rising or falling"):
        read_table(saved(with_column("zeit", values)))


def test_prediction_matches_columns_by_name(saved):
    dataset = read_features(saved("time,RSS B,note,rss_a,label\n0,2.5,hi,1.5,\n"), NAMES)
    assert (dataset.features.tolist(), dataset.labels) == ([[1.5, 2.5]], None)
    assert "'time', 'note'" in dataset.notes[0]
    with pytest.raises(InputError, match="lacks 1 of the 2 feature columns: 'rss_b'"):
        read_features(saved("rss_a,other\n1,2\n"), NAMES)
    with pytest.raises(InputError, match="no 'label' column"):
        read_features(saved("rss_a,rss_b\n1,2\n"), NAMES, labelled=True)


def test_prediction_without_names_needs_the_exact_count(saved):
    dataset = read_features(saved("1.5 2.5\n"), NAMES)
    assert dataset.features.tolist() == [[1.5, 2.5]]
    assert "by position" in dataset.notes[0]
    with pytest.raises(InputError, match="3 feature columns where 2 are needed"):
        read_features(saved("1.5,2.5,3.5\n"), NAMES)


@pytest.mark.parametrize("text", ["2412,2417\n.5,.25\n", "time,2412,2417\n0,.5,.25\n"])
def test_columns_may_be_named_by_numbers(saved, text):
    assert read_features(saved(text), ["2417", "2412"]).features.tolist() == [[0.25, 0.5]]


def test_whole_numbers_are_not_taken_for_such_names(saved):
    names = [str(number) for number in range(6)]
    rows = [[3, 1, 2, 9, 9, 7], [0, 4, 4, 1, 8, 2]]
    text = "".join(",".join(map(str, row)) + "\n" for row in rows)
    assert read_features(saved(text), names).features.tolist() == rows
    assert read_features(saved(",".join(names) + "\n" + text), names).features.tolist() == rows


def test_a_class_may_share_its_name_with_a_feature(saved):
    dataset = read_features(saved("1.5,2.5,a\n0.5,3.5,b\n2.5,0.5,a\n4.5,1.5,b\n"), ["a", "b"])
    assert dataset.labels.tolist() == ["a", "b", "a", "b"]


def test_parquet(tmp_path):
    path = tmp_path / "table.parquet"
    frame = FRAME.astype({"label": "category", "rss_a": "float32"}).set_axis([5, 3, 9, 8, 1, 0])
    frame.assign(taken=pd.date_range("2024-03-01", periods=6)).to_parquet(path)
    assert_clean(read_table(path))
    frame.assign(rss_b=[1, 2, None, 4, 5, 6]).to_parquet(path)
    np.testing.assert_array_equal(read_table(path).features[:, 1], [1, 2, np.nan, 4, 5, 6])
    frame.assign(rss_b=[{"a": 1.0}] * 6).to_parquet(path)
    with pytest.raises(InputError, match="give each feature a column of numbers"):
        read_table(path)


ARRAYS = {
    "X": FRAME[NAMES].to_numpy(),
    "y": FRAME.label.to_numpy(str),
    "session": FRAME.session.to_numpy(float),
}


def test_npz(tmp_path):
    path = tmp_path / "table.npz"
    np.savez(path, **ARRAYS)
    assert_clean(read_table(path))
    assert_clean(read_features(path, NAMES))
    np.savez(path, **ARRAYS | {"y": ARRAYS["y"].astype(bytes)[:, None]}, feature_names=["x", "y"])
    assert_clean(read_table(path))
    np.testing.assert_array_equal(read_features(path, ["y", "x"]).features, ARRAYS["X"][:, ::-1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": ARRAYS["y"].astype(object)}, "pickled Python objects"),
        ({"y": np.eye(6)}, r"y holds float64 values of shape \(6, 6\)"),
        ({"X": np.ones(6)}, r"X has shape \(6,\)"),
        ({"X": ARRAYS["X"].astype(bytes)}, "give numbers"),
        ({"X": np.where(ARRAYS["X"] == 0.125, np.inf, ARRAYS["X"])}, "row 4, column 2: inf is infinite"),
        ({"X": None}, "no array 'X'"),
        ({"y": None}, "no array 'y'"),
    ],
)
def test_npz_mistakes(tmp_path, change, message):
    np.savez(tmp_path / "table.npz", **{k: v for k, v in (ARRAYS | change).items() if v is not None})
    with pytest.raises(InputError, match=message):
        read_table(tmp_path / "table.npz")


def test_size_limits(saved, tmp_path, monkeypatch):
    np.savez_compressed(tmp_path / "zeros.npz", X=np.zeros((1000, 10)))
    monkeypatch.setattr(files, "MAX_BYTES", 1000)
    for path in (saved(CLEAN * 20), tmp_path / "zeros.npz"):
        with pytest.raises(InputError, match="over the limit of 1,000"):
            read_table(path)
    monkeypatch.setattr(files, "MAX_VALUES", 20)
    FRAME.to_parquet(tmp_path / "table.parquet")
    monkeypatch.setattr(files, "MAX_BYTES", 10**6)
    for path in (saved(CLEAN), tmp_path / "table.parquet"):
        with pytest.raises(InputError, match="over 20 values"):
            read_table(path)


def test_rows_keep_their_numbers_across_batches(saved, monkeypatch):
    monkeypatch.setattr(delimited, "_BATCH_CHARACTERS", 30)
    assert_clean(read_table(saved(CLEAN)))
    with pytest.raises(InputError, match="row 1209, column 'rss_b'"):
        read_table(saved(CLEAN + "\n" + BODY * 200 + "3,sit,1,?\n"))


@pytest.mark.parametrize("name", ["deepsense_s1/beams.csv", "arem/postures.csv"])
def test_real_tables_agree_with_pandas(name):
    frame, dataset = pd.read_csv(real(name)), read_table(real(name))
    np.testing.assert_allclose(dataset.features, frame.drop(columns=["label", "session"]))
    assert dataset.labels.tolist() == frame.label.astype(str).tolist()
    assert dataset.notes == ()


@pytest.mark.parametrize(
    "name", ["bending2/dataset4", "cycling/dataset9", "cycling/dataset14", "sitting/dataset8"]
)
def test_raw_recordings_agree_with_numpy(name):
    path = real(f"arem/raw/{name}.csv")
    expected = np.loadtxt(io.StringIO(path.read_text().replace(",", " ")))
    np.testing.assert_array_equal(
        read_features(path, ["var_rss23", "avg_rss12"]).features, expected[:, [6, 1]]
    )


def test_a_class_that_is_named_like_a_total_stays(saved):
    assert len(read_table(saved(CLEAN.replace("left arm", "average")))) == 6
    assert len(read_features(saved(CLEAN + "10,average,1,2\n"), NAMES, classes=["sit", "average"])) == 7
