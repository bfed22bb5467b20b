"""Inputs and outputs on real S3 servers."""

import itertools
import re

import pytest
from botocore.exceptions import ClientError

from sts_encoder import Index
from sts_encoder.cli.app import sts
from sts_encoder.errors import InputError, RunError
from sts_encoder.io import Location, OutputFile, OutputFolder, open_source
from sts_encoder.io.listing import visible_files
from sts_encoder.store.publish import PREVIOUS
from tests.state.nights import MODEL
from tests.store.servers import ADMIN, BUCKET, DROP, LIMITED, PREFIX, client_of, put

SECRET = ADMIN[1]
OLD = {
    "run.json": b'{"format": "sts-encoder/run", "old": 1}',
    "kept.csv": b"old",
    "pairs.parquet/part": b"old",
}
NEW = {"run.json": b'{"format": "sts-encoder/run", "new": 1}', "kept.csv": b"new", "fresh.csv": b"new"}


@pytest.fixture
def uri(server):
    return server.uri


def publish(uri, contents, overwrite=True):
    with OutputFolder(uri, marker="run.json", overwrite=overwrite).staged() as folder:
        for name, content in contents.items():
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_bytes(content)


def visible(contents):
    return {name: content for name, content in contents.items() if name[0] not in "._"}


def dropping(writes):
    """A rule that drops the writes whose numbers, from 1, are among these."""
    numbers = itertools.count(1)
    return lambda request: DROP if request.is_write and next(numbers) in writes else None


def run(*arguments):
    sts.main([*arguments, "--quiet"], standalone_mode=False)


def test_embed_and_dedup_from_bucket_to_bucket(uri):
    put(uri("in/day=1/a b.parquet"), {"id": [1, 2], "text": ["Close my account", "It is raining"]})
    put(uri("in/day=2/a.parquet"), {"id": [3], "text": ["close my  account"]})
    run("embed", "--input", uri("in/day=*/*.parquet"), "--output", uri("vectors.parquet"))
    dedup = ["dedup", "--input", uri("in"), "--output", uri("out"), "--embeddings", uri("vectors.parquet")]
    run(*dedup, "--output-format", "csv")
    assert open_source(uri("out/kept.csv")).read(["id", "day"]).to_pydict() == {
        "id": ["1", "2"],
        "day": ["1", "1"],
    }
    with pytest.raises(InputError, match=r"^s3://bucket/out already exists"):
        run(*dedup)
    run(*dedup, "--overwrite")
    out = Location.of(uri("out"))
    tables = {f"{name}.parquet" for name in ("kept", "removed", "clusters", "pairs", "groups")}
    assert {child.base_name for child in out.children()} == {"run.json", "report.html", *tables}
    for name in "run.json", "report.html":
        assert SECRET.encode() not in (out / name).open().read()


def test_inputs_and_foreign_folders_are_safe(uri):
    put(uri("theirs/a.parquet"), {"text": ["a"]})
    with pytest.raises(InputError, match="would destroy the input"):
        OutputFolder(uri("theirs"), marker="run.json", overwrite=True, inputs=[uri("theirs/a.parquet")])
    with pytest.raises(InputError, match="not an output"):
        OutputFolder(uri("theirs"), marker="run.json", overwrite=True)


def test_a_folder_built_on_the_store_is_published(uri):
    put(uri("work/kept/part-0.parquet"), {"text": ["a"]})
    put(uri("work/marker"), {"text": ["b"]})
    OutputFolder(uri("moved"), marker="marker").publish(Location.of(uri("work")))
    assert [file.location.label for file in visible_files(Location.of(uri("moved")))] == [
        "s3://bucket/moved/kept/part-0.parquet",
        "s3://bucket/moved/marker",
    ]


def test_a_wrong_key_is_one_line_without_the_secret(uri):
    with pytest.raises(InputError, match=r"^cannot read s3://bucket/in ") as caught:
        open_source(uri("in").replace(SECRET, "wrong-secret"))
    assert "wrong-secret" not in str(caught.value)


@pytest.mark.parametrize("outage", [1, 1000], ids=["one write fails", "all later writes fail"])
def test_an_earlier_folder_outlasts_a_failure_at_any_write(server, relay, key, outage):
    fates, stride = [], server.stride + 2 * (outage == 1)
    for step in itertools.count(1, stride):
        out = f"{key}/{step}"
        server.put(out, OLD)
        relay.rule = dropping(range(step, step + outage))
        try:
            publish(relay.uri(out), NEW)
            assert visible(server.contents(out)) == NEW
            break
        except RunError as error:
            assert re.match(f"cannot (write|delete) s3://bucket/{out}", str(error))
            message = str(error)
        found = server.contents(out)
        fates.append("in place" if visible(found) == OLD else "aside")
        if fates[-1] == "aside":
            assert "run.json" not in found and server.contents(f"{out}/{PREVIOUS}") == OLD
            assert f"whole in s3://bucket/{out}/{PREVIOUS}" in message
            with pytest.raises(InputError, match="already exists"):
                publish(server.uri(out), NEW, overwrite=False)
            # Nor does a second failure lose it.
            relay.rule = dropping([len(NEW) + 2])
            with pytest.raises(RunError):
                publish(relay.uri(out), NEW)
            assert OLD in (visible(server.contents(out)), server.contents(f"{out}/{PREVIOUS}"))
        publish(server.uri(out), NEW)
        assert server.contents(out) == NEW
    assert fates.count("in place") * stride > len(OLD) + len(NEW) and ("aside" in fates) == (outage > 1)


def test_a_first_upload_that_fails_leaves_no_output(server, relay, key):
    relay.rule = lambda request: DROP if request.command == "PUT" and "fresh" in request.key else None
    with pytest.raises(RunError, match=f"cannot write s3://bucket/{key}/fresh.csv"):
        publish(relay.uri(key), NEW, overwrite=False)
    assert server.contents(key) == {}


@pytest.mark.parametrize("size", [10, 9 << 20], ids=["one request", "in parts"])
def test_an_earlier_file_outlasts_a_broken_upload(server, relay, key, size):
    server.put(key, {"vectors": b"old"})
    relay.rule = lambda request: (
        DROP if request.command == "PUT" and "partNumber=1" not in request.path else None
    )
    with (
        pytest.raises(RunError, match=f"cannot write s3://bucket/{key}/vectors"),
        OutputFile(relay.uri(f"{key}/vectors"), overwrite=True).staged() as file,
    ):
        file.write_bytes(bytes(size))
    assert server.contents(key) == {"vectors": b"old"}
    assert not server.client.list_multipart_uploads(Bucket=BUCKET, Prefix=key).get("Uploads")


def test_keys_for_one_prefix_do_for_every_command(server, new_machine, monkeypatch):
    with pytest.raises(ClientError, match="AccessDenied"):
        client_of(server.port, LIMITED).put_object(Bucket=BUCKET, Key="team/", Body=b"")
    cache = new_machine()
    monkeypatch.setattr("sts_encoder.search.remote.cache_folder", lambda: cache)

    # The prefix itself as the output, first empty and then taken.
    publish(server.uri(PREFIX, LIMITED), OLD, overwrite=False)
    publish(server.uri(PREFIX, LIMITED), NEW)
    assert server.contents(PREFIX) == NEW

    def uri(name):
        return server.uri(f"{PREFIX}/{name}", LIMITED)

    server.put(PREFIX, {"in/a.csv": b"id,text\n1,Close my account\n2,close my account\n"})
    common = ["--input", uri("in"), "--model", str(MODEL), "--overwrite"]
    for _ in range(2):
        run("embed", *common, "--output", uri("deep/er/vectors.parquet"))
        run("dedup", *common, "--output", uri("runs/monday"), "--state", uri("state"))
        run("index", *common, "--output", uri("index"))
    run("state", "forget", uri("state"), "1", "--output", uri("changes.csv"))
    assert b"keeper_forgotten" in server.contents(PREFIX)["changes.csv"]
    assert Index.open(uri("index")).search("close my account", k=1)[0].id == "1"
    assert not any(LIMITED[1].encode() in content for content in server.contents(PREFIX).values())
    with pytest.raises(InputError, match="s3://bucket/team/other"):
        run("dedup", *common, "--output", server.uri("team/other", LIMITED))
