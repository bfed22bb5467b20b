import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sts_encoder.errors import InputError
from sts_encoder.evaluation import PairColumns, read_pairs
from sts_encoder.io import ReadOptions

PUBLISHED_LAYOUTS = {
    "sick.txt": (
        "pair_ID\tsentence_A\tsentence_B\trelatedness_score\tentailment_judgment\r\n"
        '1\t"Go," she said\tShe left\t5\tNEUTRAL\r\n2\tA cat naps\tRain fell\t1\tNEUTRAL\r\n'
    ),
    "mrpc.txt": (
        "\ufeffQuality\t#1 ID\t#2 ID\t#1 String\t#2 String\n"
        '1\t1\t2\t"Go," she said\tShe left\n0\t3\t4\tA cat naps\tRain fell\n'
    ),
    "quora.tsv": (
        "id\tqid1\tqid2\tquestion1\tquestion2\tis_duplicate\n"
        '0\t1\t2\t"""Go,"" she said"\tShe left\t1\n1\t3\t4\tA cat naps\tRain fell\t0\n2\t5\t6\tWhy?\t\t0\n'
    ),
    "sts-benchmark.csv": (
        'main-news\theadlines\t2015\t0001\t5.000\t"Go," she said\tShe left\n'
        "main-forums\tanswers\t2016\t0002\t0.000\tA cat naps\tRain fell\tsource\tlicence\n"
    ),
    "sts-2016.tsv": '\tNot scored\tNor this\n5\t"Go," she said\tShe left\n0\tA cat naps\tRain fell\n',
    "own.csv": 'A;B;Label\n"""Go,"" she said";She left;Yes\nA cat naps;Rain fell;0,0\n',
}


def write(folder, name, content):
    (folder / name).write_bytes(content.encode())
    return folder / name


@pytest.mark.parametrize("name", PUBLISHED_LAYOUTS)
def test_every_layout_gives_the_same_pairs(tmp_path, name):
    pairs = read_pairs(write(tmp_path, name, PUBLISHED_LAYOUTS[name]))
    assert pairs.a.to_pylist() == ['"Go," she said', "A cat naps"]
    assert pairs.b.to_pylist() == ["She left", "Rain fell"]
    assert pairs.labels.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("path", "count", "scale"),
    [
        ("sick/SICK_train.txt", 4500, (1, 5)),
        ("sick/SICK_test_annotated.txt", 4927, (1, 5)),
        ("mrpc/msr_paraphrase_test.txt", 1725, (0, 1)),
        ("qqp/cs224n/quora-train-small.csv", 5000, (0, 1)),
        ("stsb/sts-test.csv", 1379, (0, 5)),
        ("sts12-16/2016/headlines.test.tsv", 249, (0, 5)),
    ],
)
def test_the_published_files_are_read_whole(data_dir, path, count, scale):
    pairs = read_pairs(data_dir / "original" / path)
    assert (len(pairs), pairs.scale) == (count, scale)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("p.csv", 'a,b,score\n"two\nlines",y,1\n\nx,y,4.5\n', "line 5: the label '4.5' lies outside 0 to 1"),
        ("p.csv", "a,b,score\nx,y,1\nx,y,high\n", "line 3: the label 'high' is not a number"),
        ("p.csv", "a,b,score\nx,y,1\nx,y,nan\n", "line 3: the label 'nan' is not a number"),
        ("p.csv", "a,b,score\nx,y,1\nx,y,\n", "line 3: the label is missing"),
        ("p.csv", "a,b,score\nx,y,1\nx,y,z,1\n", "line 3"),
        ("p.jsonl", '{"a":"x","b":"y","score":1}\n{"a":"x","b":"y","score":-1}\n', "line 2: the label '-1'"),
        ("p.txt", PUBLISHED_LAYOUTS["sick.txt"] + "3\tx\ty\t0.5\tNEUTRAL\n", "line 4: .* outside 1 to 5"),
        (
            "p.csv",
            PUBLISHED_LAYOUTS["sts-benchmark.csv"] + "main-news\tcut short\n",
            "line 3: it has too few",
        ),
        ("p.csv", "a,b,score\n", "holds no labelled pairs"),
        ("p.csv", "", "holds no labelled pairs"),
        ("p.csv", "a,b,grade\nx,y,1\n", "'grade' with --label-column"),
        ("p.csv", "a,b,score,label\nx,y,0.7,1\n", "choose one with --label-column"),
    ],
)
def test_bad_input_is_named(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read_pairs(write(tmp_path, name, content))


def test_skipped_rows_are_counted_and_the_first_is_named(tmp_path):
    path, warnings = write(tmp_path, "p.csv", "a,b,score\nx,y,7\nx,y,1\nx,y,8\nx,,0\n"), []
    assert len(read_pairs(path, ReadOptions(on_error="skip"), warn=warnings.append)) == 1
    assert [(text.split(" row")[0], text[-6:]) for text in warnings] == [
        ("left out 2", "line 2"),
        ("left out 1", "line 5"),
    ]


def test_own_columns_and_scale(tmp_path):
    table = pa.table({"left": ["x", "x"], "right": ["y", "z"], "stars": np.float32([4.2, 4.1])})
    pq.write_table(table, tmp_path / "p.parquet")
    columns = PairColumns(a_column="left", b_column="right", label_column="stars", scale=(1, 5))
    pairs = read_pairs(tmp_path / "p.parquet", columns=columns)
    assert pairs.labels == pytest.approx([0.8, 0.775])
    assert pairs.duplicates().tolist() == [True, False]
