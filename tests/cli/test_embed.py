import numpy as np
import pyarrow.parquet as pq
import pytest

from sts_encoder.cli.commands.embed import command
from sts_encoder.errors import InputError


def embed(*arguments):
    command.main(list(map(str, arguments)), standalone_mode=False)


def test_stdin_to_parquet(sts, encoder, tmp_path):
    done = sts("embed", "--input", "-", "--output", "e.parquet", input="id,text\n007,Hello there\n8,\n")
    first, second = pq.read_table(tmp_path / "e.parquet").to_pylist()
    assert (first["id"], second["id"], second["embedding"]) == ("007", "8", None)
    np.testing.assert_array_equal(first["embedding"], encoder.encode(["Hello there"])[0])
    assert "2 embeddings" in done.stdout


def test_rejects_lie_beside_the_output_and_never_go_stale(tmp_path):
    corpus, output, rejects = tmp_path / "a.csv", tmp_path / "e.parquet", tmp_path / "e.rejects.csv"
    corpus.write_text("id,text\n1,a\n2\n")
    with pytest.raises(InputError, match="line 3"):
        embed("--input", corpus, "--output", output)
    assert list(tmp_path.iterdir()) == [corpus]
    embed("--input", corpus, "--output", output, "--on-error", "skip")
    assert rejects.read_text().splitlines()[1] == f"{corpus},3,the header has 2 cells and this row 1,2"
    corpus.write_text("id,text\n")
    embed("--input", corpus, "--output", output, "--overwrite")
    assert (pq.read_table(output).num_rows, rejects.exists()) == (0, False)
