import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.fs as pafs
import pytest

from sts_encoder.errors import InputError, RunError
from sts_encoder.io import Location, OutputFile, OutputFolder, TableWriter, open_source
from sts_encoder.store import remote
from sts_encoder.store.disk import write_bytes

MARKER = '{"format": "sts-encoder/run"}'


def publish(path, *names, **options):
    with OutputFolder(path, marker="run.json", **options).staged() as folder:
        for name in names:
            (folder / name).write_text("text\nkept\n")
        (folder / "run.json").write_text(MARKER)


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.fixture(params=["disk", "store", "mount"])
def output(request, tmp_path, monkeypatch):
    """`tmp_path / "out"`, reached in each of the three ways in which a folder can be published."""
    if request.param == "store":
        return Location(pafs.SubTreeFileSystem(str(tmp_path), pafs.LocalFileSystem()), "out", "store://out")
    if request.param == "mount":
        (tmp_path / "out").mkdir()
        monkeypatch.setattr(Path, "is_mount", lambda path: path.name == "out")
    return tmp_path / "out"


def test_overwrite_is_needed_and_leaves_nothing_stale(output, tmp_path):
    publish(output, "removed.parquet")
    with pytest.raises(InputError, match="--overwrite"):
        OutputFolder(output, marker="run.json")
    publish(output, "new.csv", overwrite=True)
    assert (names(tmp_path), names(tmp_path / "out")) == (["out"], ["new.csv", "run.json"])


@pytest.mark.parametrize("error", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_a_failed_run_leaves_the_earlier_output(output, tmp_path, error):
    publish(output, "removed.parquet")
    with (
        pytest.raises(type(error)),
        OutputFolder(output, marker="run.json", overwrite=True).staged() as folder,
    ):
        (folder / "pairs.csv").touch()
        raise error
    assert (names(tmp_path), names(tmp_path / "out")) == (["out"], ["removed.parquet", "run.json"])


def test_a_folder_built_elsewhere_is_published(output, save, tmp_path):
    publish(output, "removed.parquet")
    save("work/kept/part-0.csv", "text")
    save("work/run.json", MARKER)
    OutputFolder(output, marker="run.json", overwrite=True).publish(Location.of(output).sibling("work"))
    assert (names(tmp_path / "out"), names(tmp_path / "out" / "kept")) == (
        ["kept", "run.json"],
        ["part-0.csv"],
    )


def test_an_upload_that_was_killed_is_replaced_without_overwrite(output, save, tmp_path):
    save("out/_STS_UNFINISHED", "")
    save("out/pairs.csv", "")
    publish(output, "new.csv")
    assert names(tmp_path / "out") == ["new.csv", "run.json"]


@pytest.mark.parametrize("name", ["thesis.txt", "run.json"])
def test_someone_elses_folder_is_never_replaced(output, save, name):
    file = save(f"out/{name}", '{"rows": 1}')
    with pytest.raises(InputError, match="not an output of this command"):
        publish(output, overwrite=True)
    assert file.exists()


def test_beside_a_users_file_an_earlier_output_outlasts_a_failed_move(save, tmp_path, monkeypatch):
    def move(file, target):
        if target.name == "kept.parquet":
            raise OSError(errno.EIO, "failed")
        real(file, target)

    publish(tmp_path / "out", "removed.parquet")
    save("out/labels.csv", "mine")
    real = remote._move_or_copy
    monkeypatch.setattr(remote, "_move_or_copy", move)
    with pytest.raises(RunError, match="Input/output error"):
        publish(tmp_path / "out", "kept.parquet", overwrite=True)
    assert names(tmp_path / "out") == ["labels.csv", "removed.parquet", "run.json"]


def test_no_marker_stands_over_the_files_of_two_racing_runs(save, tmp_path, monkeypatch):
    def move(file, target):
        monkeypatch.undo()
        publish(tmp_path / "out", "kept.parquet", "pairs.parquet", overwrite=True)
        remote._move_or_copy(file, target)

    publish(tmp_path / "out", "removed.parquet")
    save("out/labels.csv", "mine")
    monkeypatch.setattr(remote, "_move_or_copy", move)
    with pytest.raises(InputError, match="changed by another run"):
        publish(tmp_path / "out", "kept.parquet", overwrite=True)
    assert "run.json" not in names(tmp_path / "out")
    publish(tmp_path / "out", "groups.parquet")
    assert names(tmp_path / "out") == ["groups.parquet", "labels.csv", "run.json"]


def test_a_users_link_stays_even_if_it_leads_nowhere(tmp_path):
    publish(tmp_path / "out", "removed.parquet")
    (tmp_path / "out" / "labels").symlink_to("unmounted")
    publish(tmp_path / "out", overwrite=True)
    assert names(tmp_path / "out") == ["labels", "run.json"]


def test_a_failure_removes_the_parents_that_it_made(tmp_path):
    with pytest.raises(KeyboardInterrupt), OutputFile(tmp_path / "a" / "b" / "c.csv").staged() as file:
        file.touch()
        raise KeyboardInterrupt
    assert names(tmp_path) == []


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("format", ["parquet", "csv", "jsonl"])
def test_a_full_disk_is_an_error_and_leaves_nothing(tmp_path, format):
    table = pa.table({"text": ["a"]})
    with pytest.raises(OSError, match="No space"), OutputFile(tmp_path / "out").staged() as file:
        file.symlink_to("/dev/full")
        with TableWriter(file, table.schema, format) as writer:
            writer.write(table)
    assert names(tmp_path) == []


def test_a_killed_run_is_cleared_by_the_next_and_a_live_one_is_not(tmp_path):
    script = (
        "import os, sys; from sts_encoder.io import OutputFolder\n"
        "with OutputFolder(sys.argv[1], marker='run.json').staged(): os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "out"]).returncode == -signal.SIGKILL
    (abandoned,) = names(tmp_path)
    with pytest.raises(InputError, match="already exists"):  # noqa: SIM117
        with OutputFolder(tmp_path / "out", marker="run.json").staged() as slower:
            assert abandoned not in names(tmp_path)
            publish(tmp_path / "out", "first.csv")
            assert slower.exists()
    assert (names(tmp_path), names(tmp_path / "out")) == (["out"], ["first.csv", "run.json"])


def test_an_input_is_never_overwritten_by_any_of_its_names(tmp_path):
    publish(tmp_path / "out", "kept.csv")
    kept = tmp_path / "out" / "kept.csv"
    (tmp_path / "link.csv").symlink_to(kept)
    for place in kept, kept.as_uri(), tmp_path / "link.csv", tmp_path / "o*" / "*.csv", open_source(kept):
        with pytest.raises(InputError, match="would destroy the input"):
            publish(tmp_path / "x" / ".." / "out", overwrite=True, inputs=[place])
        with pytest.raises(InputError, match="the input"):
            OutputFile(kept, overwrite=True, inputs=[place])


def test_an_output_inside_the_input_folder_is_not_input_next_time(save, tmp_path):
    save("in/a.csv", "text\na\n")
    publish(tmp_path / "in" / "out", "kept.csv", inputs=[tmp_path / "in"])
    for place in "in", "in/**/*.csv":
        assert open_source(tmp_path / place).read()["text"].to_pylist() == ["a"]
        with pytest.raises(InputError, match="in the next run"):
            OutputFile(tmp_path / "in" / "b.csv", inputs=[tmp_path / place])
    OutputFile(tmp_path / "in" / "b.parquet", inputs=[tmp_path / "in" / "*.csv"])


def test_an_output_has_ordinary_rights_and_follows_a_link(tmp_path):
    (tmp_path / "real").mkdir()
    rights = (tmp_path / "real").stat().st_mode
    (tmp_path / "out").symlink_to("real")
    publish(tmp_path / "out")
    assert (names(tmp_path / "real"), (tmp_path / "real").stat().st_mode) == (["run.json"], rights)


def test_places_that_cannot_be_an_output(save, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("file", "")
    for path, message in [
        ("file", "is a file"),
        ("file/x", "in the way"),
        (".", "working folder"),
        ("-", "stdout"),
    ]:
        with pytest.raises(InputError, match=message):
            OutputFolder(path, marker="run.json", overwrite=True)
    with pytest.raises(InputError, match="in the way"):
        OutputFile(os.devnull, overwrite=True)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_failed_write_names_the_users_file_and_not_the_hidden_one(output):
    with (
        pytest.raises(
            RunError, match=f"^cannot write {output}/kept.csv: No space left.*disk is full"
        ) as caught,
        OutputFolder(output, marker="run.json").staged() as folder,
    ):
        (folder / "kept.csv").symlink_to("/dev/full")
        write_bytes(folder / "kept.csv", b"text")
    assert caught.value.errno == errno.ENOSPC


def test_an_output_that_a_killed_run_had_set_aside_comes_back(tmp_path):
    publish(tmp_path / "out", "removed.parquet")
    script = (
        "import os, sys; from sts_encoder.io import OutputFolder\n"
        "rename = os.rename\n"
        "os.rename = lambda *paths: (rename(*paths), os.kill(os.getpid(), 9))\n"
        "with OutputFolder(sys.argv[1], marker='run.json', overwrite=True).staged(): pass"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "out"]).returncode == -signal.SIGKILL
    assert not (tmp_path / "out").exists()
    with pytest.raises(KeyboardInterrupt), OutputFolder(tmp_path / "out", marker="run.json").staged():
        raise KeyboardInterrupt
    assert (names(tmp_path), names(tmp_path / "out")) == (["out"], ["removed.parquet", "run.json"])


@pytest.mark.parametrize(("path", "message"), [("dbfs:/x", "--engine spark"), ("a\0b", "null character")])
def test_a_place_that_is_no_path_is_refused(path, message):
    with pytest.raises(InputError, match=message):
        Location.of(path)
