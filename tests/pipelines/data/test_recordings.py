from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rholink.pipelines.data.source import load_split
from rholink.pipelines.data.splits import session_folds, validation_indices
from rholink.pipelines.data.tables import read_features, read_table
from rholink.quantum.errors import InputError

AREM = Path(__file__).parents[4] / "shared" / "data" / "arem"


def record(folder, *names, rows=30):
    """The same recordings as files, and as one frame."""
    frames = []
    for seed, name in enumerate(names):
        frame = pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, 2)), columns=["near", "far"])
        (folder / name).parent.mkdir(exist_ok=True)
        frame.assign(time=np.arange(rows) * 250).to_csv(folder / name, index=False)
        frames.append(frame)
    return pd.concat(frames)


def test_a_folder_gives_the_rows_of_its_files(tmp_path):
    frame = record(tmp_path, "sit/run2.csv", "sit/run10.csv", "stand/run2.csv", "stand/run10.csv")
    (tmp_path / "sit" / "README.txt").write_text("Recorded on Monday.")
    last = pd.read_csv(tmp_path / "stand/run10.csv", dtype=str)
    last.iloc[:, ::-1].to_csv(tmp_path / "stand/run10.csv", sep=";", index=False)
    dataset = read_table(tmp_path)
    np.testing.assert_array_equal(dataset.features, frame)
    assert dataset.labels[::30].tolist() == ["sit", "sit", "stand", "stand"]
    assert dataset.sessions[::30].tolist() == ["2", "10", "2", "10"]
    assert dataset.take([0, -1]).recordings.tolist() == ["sit/run2", "stand/run10"]
    one_class = read_features(tmp_path / "sit", ["far"])
    assert one_class.labels is None and len(set(one_class.recordings)) == 2


@pytest.mark.parametrize(
    ("names", "sessions"),
    [
        ("a/a_01 a/a_02 b/b_01 b/b_02", "1 2 1 2"),
        ("a/ann a/bob b/ann b/eve", "ann bob ann eve"),
        ("a/d1_r1 a/d2_r1 b/d1_r1 b/d2_r1", "d1_r1 d2_r1 d1_r1 d2_r1"),
        ("a/day1_r1 a/day1_r2 a/Day02_r1 b/day1_r1 b/day2_r1", "1 1 2 1 2"),
        ("a/day1_r1 a/day1_r2 b/day1_r1 b/day1_r2", "day1_r1 day1_r2 day1_r1 day1_r2"),
        ("a/day1_r1 a/day1_r2 b/day2_r1 b/day2_r2", "1 2 1 2"),
        (
            "a/2024-05-01_9h a/2024-05-01_11h a/2024-05-02_9h b/2024-05-01_10h",
            "2024-05-01 2024-05-01 2024-05-02 2024-05-01",
        ),
        ("a/rec1 a/rec2 b/rec3 b/rec4", "1 2 1 2"),
        ("a/10-30 a/10-35 b/10-32 b/10-41", "1 2 1 2"),
    ],
)
def test_sessions_reach_across_classes(tmp_path, names, sessions):
    record(tmp_path, *(f"{name}.csv" for name in names.split()))
    assert read_table(tmp_path).sessions[::30].tolist() == sessions.split()


def test_folders_of_days_are_not_taken_for_classes(tmp_path):
    record(tmp_path, "day1/sit.csv", "day1/stand.csv", "day2/sit.csv", "day2/stand.csv")
    with pytest.raises(InputError, match="name days or sessions"):
        read_table(tmp_path)
    for old, new in (("day1", "ann_day1"), ("day2", "bob_day2")):
        (tmp_path / old).rename(tmp_path / new)
    assert set(read_table(tmp_path).labels) == {"ann_day1", "bob_day2"}


def test_folders_are_sessions_where_the_files_have_labels(tmp_path):
    for seed, day in enumerate(["day1", "day2"]):
        (tmp_path / day).mkdir()
        np.save(tmp_path / day / "e1-x.npy", np.random.default_rng(seed).normal(size=(4, 3)))
        np.save(tmp_path / day / "e1-y.npy", ["sit", "sit", "walk", "walk"])
    dataset = read_table(tmp_path)
    assert dataset.labels[::2].tolist() == ["sit", "walk"] * 2
    assert dataset.sessions[::4].tolist() == ["day1", "day2"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("near,far,time\n1,2,0\n3,x,1\n", "b/1.csv, row 3, column 'far': 'x' is not a number"),
        ("near,time\n1,0\n3,1\n", "columns of b/1.csv and a/1.csv differ in 'far'"),
        ("", "b/1.csv has no rows"),
    ],
)
def test_a_mistake_names_its_file(tmp_path, content, message):
    record(tmp_path, "a/1.csv", "b/1.csv")
    (tmp_path / "b/1.csv").write_text(content)
    with pytest.raises(InputError, match=message):
        read_table(tmp_path)


def test_a_repeated_recording_is_scored_in_no_split_or_fold(tmp_path):
    record(tmp_path, *(f"{name}/{number}.csv" for name in "ab" for number in range(1, 5)))
    (tmp_path / "a/4.csv").write_bytes((tmp_path / "a/1.csv").read_bytes())
    for window in (None, 5):
        assert set(load_split(tmp_path, window=window).test.recordings) == {"a/3", "b/3", "b/4"}
    folds = session_folds(dataset := read_table(tmp_path))
    assert [fold.facts.left_out for fold in folds] == [30, 0, 0, 30]
    assert set(dataset.recordings[validation_indices(dataset)[1]]) == {"b/4"}
    assert [fold.facts.test_sessions for fold in session_folds(dataset, 2)] == [["1", "2"], ["3", "4"]]
    (tmp_path / "b/4.csv").write_bytes((tmp_path / "b/1.csv").read_bytes())
    folds = session_folds(read_table(tmp_path))
    assert [fold.facts.test_sessions for fold in folds] == [["2"], ["3"]]
    with pytest.raises(InputError, match="fewer than two"):
        session_folds(dataset.take(dataset.sessions == "1"))


def test_a_column_may_name_the_recordings(tmp_path):
    (tmp_path / "a.csv").write_text("Trial No,label,rss\n1,a,.5\n1,a,.2\n2,a,.7\n3,b,.1\n")
    assert read_table(tmp_path / "a.csv").recordings.tolist() == ["1", "1", "2", "3"]


@pytest.mark.skipif(not AREM.exists(), reason="needs the AReM recordings")
def test_arem_as_published_agrees_with_its_table():
    frames, table = read_table(AREM / "recordings"), read_table(AREM / "postures.csv")
    for name in set(frames.recordings):
        own = frames.take(frames.recordings == name)
        rows = table.features[(table.labels == own.labels[0]) & (table.sessions == own.sessions[0])]
        np.testing.assert_array_equal(own.features[: 6 * len(rows)].reshape(-1, 36), rows)
        assert len(rows) == len(own) // 6
