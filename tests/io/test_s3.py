"""The local engine against SeaweedFS, a real S3-compatible server, on loopback."""

import json
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sts_encoder.cli.app import sts
from sts_encoder.errors import InputError
from sts_encoder.io import Location, OutputFolder, open_source
from sts_encoder.io.listing import visible_files

HOST, KEY, SECRET = "127.0.0.1", "test-key", "test-secret"
PORT_FLAGS = [f"-{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


@pytest.fixture(scope="module")
def uri(tmp_path_factory):
    """Starts the server, and gives a function from a path in its bucket to a URI."""
    if shutil.which("weed") is None:
        pytest.skip("SeaweedFS (weed) is not on PATH")
    folder, ports = tmp_path_factory.mktemp("s3"), dict(zip(PORT_FLAGS, free_ports(8), strict=True))
    identity = {
        "name": "test",
        "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
        "actions": ["Admin"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    command = ["weed", "server", "-s3", "-s3.config=s3.json", "-dir=.", f"-ip={HOST}", f"-ip.bind={HOST}"]
    command += [
        "-master.telemetry=false",
        "-master.peers=none",
        "-s3.port.iceberg=0",
        "-volume.max=20",
    ]
    command += ["-master.volumeSizeLimitMB=8", *(f"{flag}={port}" for flag, port in ports.items())]
    query = f"scheme=http&endpoint_override={HOST}:{ports['-s3.port']}&region=us-east-1"
    with pytest.MonkeyPatch.context() as patch, (folder / "log").open("w") as log:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        server = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log)
        try:
            wait_for_port(ports["-s3.port"], server, folder / "log")
            admin = Location.of(f"s3://{KEY}:{SECRET}@bucket?{query}&allow_bucket_creation=true")
            admin.filesystem.create_dir("bucket")
            yield lambda path: f"s3://{KEY}:{SECRET}@bucket/{path}?{query}"
        finally:
            server.kill()
            server.wait()


def wait_for_port(port, server, log):
    for _ in range(600):
        with socket.socket() as client:
            if client.connect_ex((HOST, port)) == 0:
                return
        assert server.poll() is None, log.read_text()
        time.sleep(0.1)
    pytest.fail(log.read_text())


def put(uri, table):
    place = Location.of(uri)
    pq.write_table(pa.table(table), place.path, filesystem=place.filesystem)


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
    tables = {f"{name}.parquet" for name in ("kept", "removed", "clusters", "pairs")}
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
