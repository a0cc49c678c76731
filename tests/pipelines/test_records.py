from rholink.pipelines.records import Record, from_data, inline, optional, to_data
from rholink.pipelines.scores import Score


class Inner(Record):
    psnr: Score
    sizes: tuple[int, ...]


class Outer(Record):
    inner: Inner = inline()
    remark: str | None = optional()


def test_a_record_reads_as_its_json_and_copies_after_that():
    record = Outer(inner=Inner(psnr=Score(20.0, 0.5), sizes=(1, 2)))
    assert {key: record[key] for key in record} == {"psnr": 20.0, "psnr_error": 0.5, "sizes": [1, 2]}
    assert Outer(**vars(record)) == from_data(Outer, to_data(record)) == record
