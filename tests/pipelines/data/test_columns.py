"""Which columns become features, and which labels are one class."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rholink.pipelines.data.labels import check_classes
from rholink.pipelines.data.tables import read_features, read_table
from rholink.quantum.errors import InputError

UJI = Path(__file__).parents[4] / "shared" / "data" / "uji_indoor" / "validationData.csv"
RNG = np.random.default_rng(0)
PLAIN = pd.DataFrame(RNG.normal(size=(60, 2)), columns=["a", "b"]).assign(label=np.repeat(["x", "y"], 30))
WAPS = tuple(f"WAP{number:03d}" for number in range(1, 7))
FAMILY = pd.DataFrame(RNG.normal(size=(60, 6)), columns=WAPS).assign(label=PLAIN.label)
NOISE, CODES = RNG.normal(size=60), RNG.integers(0, 4, 60)


@pytest.fixture
def saved(tmp_path):
    def save(frame, name="table.csv", **options):
        frame.to_csv(tmp_path / name, index=False, **options)
        return tmp_path / name

    return save


def labelled(labels):
    return PLAIN[: len(labels)].assign(label=labels, session=labels)


@pytest.mark.parametrize("names", [["2.1", "2.10"], ["1,1", "1,10"], ["0.5", "0.50", "0.500"], ["2.10", "3"]])
def test_labels_keep_their_zeros(saved, names):
    dataset = read_table(saved(labelled(names)))
    assert dataset.labels.tolist() == dataset.sessions.tolist() == names


def test_whole_numbers_merge_beside_codes_that_do_not(saved):
    assert read_table(saved(labelled(["1", "1.0", "1.1", "1.10"]))).labels.tolist() == [
        "1",
        "1",
        "1.1",
        "1.10",
    ]


@pytest.mark.parametrize(
    ("classes", "written", "expected"),
    [
        (["1", "2"], ["1.0", "2,0"], ["1", "2"]),
        (["0.5", "1.25"], ["0.50", "1,25"], ["0.5", "1.25"]),
        (["0.50", "1"], ["0.5", "1.0"], ["0.50", "1"]),
        (["2", "2.1", "2.10"], ["2.0", "2.10"], ["2", "2.10"]),
        (["2.1", "3"], ["2.1", "2.10"], ["2.1", "2.10"]),
    ],
)
def test_numbers_take_the_spelling_of_a_models_classes(saved, classes, written, expected):
    assert read_features(saved(labelled(written)), ["a"], classes=classes).labels.tolist() == expected


@pytest.mark.parametrize(
    "name",
    [
        "recording",
        "day",
        "Subject No.",
        "USERID",
        "PHONEID",
        "buildingid",
        "TIMESTAMP",
        "trial",
        "class_code",
    ],
)
def test_identifiers_are_left_out_and_named(saved, name):
    dataset = read_table(saved(PLAIN.assign(**{name: CODES})))
    assert dataset.feature_names == ("a", "b")
    assert name in dataset.notes[0]


@pytest.mark.parametrize("values", [np.repeat([7, 2, 5, 1, 9, 4], 10), np.repeat([3, 8], 30)])
def test_an_identifier_under_any_name_may_not_give_the_label_away(saved, values):
    dataset = read_table(saved(PLAIN.assign(aufnahme=values)))
    assert dataset.feature_names == ("a", "b")
    assert "'aufnahme' is an identifier" in dataset.notes[0]


def test_the_coordinates_of_surveyed_points_are_not_features(saved):
    points = np.arange(60) // 10
    scans = FAMILY[list(WAPS[:3])].assign(label=points, x=points % 3 * 1.5, y=points // 3 - 1)
    dataset = read_table(saved(scans))
    assert dataset.feature_names == WAPS[:3] and "'x', 'y' is an identifier" in dataset.notes[0]


def test_only_columns_of_few_values_are_offered_as_sessions(saved):
    notes = read_table(saved(FAMILY.assign(LONGITUDE=NOISE, day=CODES))).notes
    assert "If they are in 'day', say so" in notes[-1]


@pytest.mark.parametrize("name", ["humid", "centroid", "room_temperature", "noise_floor", "day_1"])
def test_whole_measurements_stay_even_if_they_tell_the_classes_apart(saved, name):
    assert name in read_table(saved(PLAIN.assign(**{name: CODES + np.repeat([0, 9], 30)}))).feature_names


def test_a_column_beside_a_family_is_left_out_until_asked_for(saved):
    path = saved(FAMILY.assign(LONGITUDE=NOISE, day=CODES))
    dataset = read_table(path)
    assert dataset.feature_names == WAPS
    assert "'LONGITUDE' stands apart" in dataset.notes[1] and "--features" in dataset.notes[1]
    assert read_table(path, features="wap*, longitude").feature_names == (*WAPS, "LONGITUDE")
    assert read_table(path, features=["day", "WAP00[12]"], drop="*2").feature_names == ("WAP001", "day")
    assert read_table(path, drop=["WAP001,WAP006"]).feature_names == WAPS[1:5]
    np.testing.assert_array_equal(read_features(path, ["day", "LONGITUDE"]).features.T, [CODES, NOISE])


def test_a_family_too_small_to_decide_is_noted(saved):
    dataset = read_table(saved(FAMILY.drop(columns=list(WAPS[3:])).assign(height=NOISE)))
    assert dataset.feature_names == (*WAPS[:3], "height")
    assert "'height'" in dataset.notes[0]


@pytest.mark.parametrize("option", ["features", "drop"])
def test_a_pattern_must_match(saved, option):
    with pytest.raises(InputError, match=rf"--{option} 'beam\*' matches none"):
        read_table(saved(FAMILY), **{option: "WAP001,beam*"})
    with pytest.raises(InputError, match="names no columns"):
        read_table(saved(FAMILY, header=False), **{option: "1"})


def test_a_name_is_its_own_pattern(saved):
    assert read_table(saved(PLAIN.assign(**{"p [W], max": NOISE})), drop="P [W], max").feature_names == (
        "a",
        "b",
    )


def test_a_real_survey_gives_its_access_points_alone():
    if not UJI.exists():
        pytest.skip("uji_indoor is not beside the checkout")
    dataset = read_table(UJI, label="FLOOR")
    assert dataset.feature_names == tuple(f"WAP{number:03d}" for number in range(1, 521))
    for name in set(pd.read_csv(UJI, nrows=0).columns[520:]) - {"FLOOR"}:
        assert name in " ".join(dataset.notes)
    with pytest.raises(InputError, match="real numbers, not classes"):
        read_table(UJI, label="LONGITUDE")


@pytest.mark.parametrize("name", ["session_id", "SessionID", "Session No.", "sess", "sessions"])
def test_other_spellings_of_the_session(saved, tmp_path, name):
    np.savez(tmp_path / "table.npz", X=PLAIN[["a", "b"]], y=CODES, **{name: CODES})
    for path in (saved(PLAIN.assign(**{name: CODES})), tmp_path / "table.npz"):
        dataset = read_table(path)
        assert (dataset.features.shape[1], dataset.sessions.tolist()) == (2, list(map(str, CODES)))


@pytest.mark.parametrize("target", [NOISE, RNG.normal(0, 3, 3000).round(1), RNG.integers(0, 900, 300)])
def test_a_measured_quantity_is_no_label(target):
    with pytest.raises(InputError, match="real numbers, not classes"):
        check_classes(target.astype(str), "y")


def test_numbers_that_many_rows_share_are_classes(saved):
    assert len(set(read_table(saved(PLAIN.assign(label=np.arange(60) % 20 / 4))).labels)) == 20


@pytest.mark.parametrize("names", [["x0", "x1"], ["feature_1", "feature_2"]])
@pytest.mark.parametrize("columns", [["a", "b"], ["x1", "x2"], ["day", "b"]])
def test_unnamed_features_go_by_position(saved, names, columns):
    frame = PLAIN.set_axis([*columns, "label"], axis=1).assign(time=NOISE)
    np.testing.assert_array_equal(read_features(saved(frame), names).features, PLAIN[["a", "b"]])
    with pytest.raises(InputError, match="1 feature columns where 2 are needed"):
        read_features(saved(PLAIN[["a", "label"]]), names)


def test_numbered_features_that_a_table_has_go_by_name(saved):
    frame = PLAIN.rename(columns={"a": "x1", "b": "x0"})
    np.testing.assert_array_equal(read_features(saved(frame), ["x0", "x1"]).features, PLAIN[["b", "a"]])
    with pytest.raises(InputError, match="lacks 1 of the 2"):
        read_features(saved(PLAIN.rename(columns={"b": "x0"})), ["x0", "x1"])


@pytest.mark.parametrize("header", [True, False])
def test_a_models_usual_columns_are_used_where_the_file_has_them(saved, header):
    frame = pd.DataFrame({"visit": CODES + 1, "a": CODES + 4, "b": NOISE, "pose": CODES % 2 + 4})
    label, session = ("pose", "visit") if header else ("4", "1")
    trained = read_table(saved(frame, header=header), label=label, session=session, features="a,b" * header)
    hints = {"usual_label": label, "usual_session": session}
    again = read_features(saved(frame, header=header), trained.feature_names, **hints)
    bare = read_features(saved(frame[["a", "b"]], header=header), trained.feature_names, **hints)
    for dataset in (trained, again, bare):
        np.testing.assert_array_equal(dataset.features, frame[["a", "b"]])
    assert (again.labels.tolist(), again.sessions.tolist()) == (
        trained.labels.tolist(),
        trained.sessions.tolist(),
    )
    assert bare.labels is bare.sessions is None


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".npz"])
def test_source_and_notes_are_text_without_addresses(tmp_path, suffix):
    path = tmp_path / os.fsdecode(b"caf\xe9 02-00-00-00-0a-01" + suffix.encode())
    frame = PLAIN.assign(**{"02:00:00:00:0a:01": "on"})
    with path.open("wb") as file:
        if suffix == ".npz":
            np.savez(file, X=frame[["a", "b"]], y=CODES, feature_names=["a", "time"])
        else:
            file.write(frame.to_csv().encode() if suffix == ".csv" else frame.to_parquet())
    dataset = read_table(path)
    text = " ".join([dataset.source, *dataset.notes]).encode()
    assert dataset.notes and b"caf" in text and b"0a" not in text and b"/" not in text
