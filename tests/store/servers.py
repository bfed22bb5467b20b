"""Real S3 servers on loopback, and a relay in front of one that breaks its connections on request."""

import http.client
import json
import os
import shutil
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import boto3
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from sts_encoder.store.locations import Location

PROGRAMS = {"minio": ("minio", "mc"), "seaweedfs": ("weed",)}
HOST, BUCKET, REGION = "127.0.0.1", "bucket", "us-east-1"
ADMIN = ("admin-key", "admin-secret")
# These keys are good for objects below team/dedup/ alone.
LIMITED, PREFIX = ("limited-key", "limited-secret"), "team/dedup"
POLICY = {
    "Version": "2012-10-17",
    "Statement": [
        {
            "Effect": "Allow",
            "Action": ["s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"],
            "Resource": [f"arn:aws:s3:::{BUCKET}/{PREFIX}/*"],
        },
        {
            "Effect": "Allow",
            "Action": ["s3:ListBucket"],
            "Resource": [f"arn:aws:s3:::{BUCKET}"],
            "Condition": {"StringLike": {"s3:prefix": [f"{PREFIX}/*"]}},
        },
    ],
}


class Server:
    """Tests that fail each write in turn take every `stride`-th: one server is enough for them all."""

    stride = 1

    def __init__(self, port):
        self.port, self.client = port, client_of(port, ADMIN)

    def uri(self, path, keys=ADMIN, port=None):
        query = f"scheme=http&endpoint_override={HOST}:{port or self.port}&region={REGION}"
        return f"s3://{':'.join(keys)}@{BUCKET}/{path}?{query}"

    def contents(self, folder):
        """Every object below a folder, read with another client than the product's."""
        listed = self.client.list_objects_v2(Bucket=BUCKET, Prefix=f"{folder}/").get("Contents", [])
        return {
            key.removeprefix(f"{folder}/"): self.client.get_object(Bucket=BUCKET, Key=key)["Body"].read()
            for key in (each["Key"] for each in listed)
            if not key.endswith("/")
        }

    def put(self, folder, contents):
        for name, content in contents.items():
            self.client.put_object(Bucket=BUCKET, Key=f"{folder}/{name}", Body=content)


def put(uri, table):
    place = Location.of(uri)
    pq.write_table(pa.table(table), place.path, filesystem=place.filesystem)


def client_of(port, keys):
    return boto3.Session(*keys, region_name=REGION).client(
        "s3", endpoint_url=f"http://{HOST}:{port}", config=Config(retries={"total_max_attempts": 1})
    )


@contextmanager
def started(kind, folder):
    if missing := [name for name in PROGRAMS[kind] if shutil.which(name) is None]:
        pytest.skip(f"{kind} needs {' and '.join(missing)} on PATH")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        with (minio if kind == "minio" else seaweedfs)(folder) as server:
            yield server


@contextmanager
def minio(folder):
    port, console = free_ports(2)
    settings = {"MINIO_ROOT_USER": ADMIN[0], "MINIO_ROOT_PASSWORD": ADMIN[1], "MINIO_UPDATE": "off"}
    settings |= {"MINIO_BROWSER": "off", "MC_HOST_test": f"http://{':'.join(ADMIN)}@{HOST}:{port}"}
    environment = os.environ | settings | {"HOME": str(folder)}
    command = ["minio", "server", "data", f"--address={HOST}:{port}", f"--console-address={HOST}:{console}"]
    with serving(command, folder, port, environment) as server:
        (folder / "policy.json").write_text(json.dumps(POLICY))
        for arguments in [
            ["user", "add", "test", *LIMITED],
            ["policy", "create", "test", "limited", "policy.json"],
            ["policy", "attach", "test", "limited", "--user", LIMITED[0]],
        ]:
            subprocess.run(["mc", "admin", *arguments], cwd=folder, env=environment, check=True)
        yield server


@contextmanager
def seaweedfs(folder):
    flags = [f"-{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(flags, free_ports(8), strict=True))
    limited = [f"{action}:{BUCKET}/{PREFIX}/*" for action in ("Read", "Write", "List")]
    identities = [
        {"name": key, "credentials": [{"accessKey": key, "secretKey": secret}], "actions": actions}
        for (key, secret), actions in [(ADMIN, ["Admin"]), (LIMITED, limited)]
    ]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    command = ["weed", "server", "-s3", "-s3.config=s3.json", "-dir=.", f"-ip={HOST}", f"-ip.bind={HOST}"]
    command += ["-master.telemetry=false", "-master.peers=none", "-s3.port.iceberg=0", "-volume.max=20"]
    command += ["-master.volumeSizeLimitMB=64", *(f"{flag}={port}" for flag, port in ports.items())]
    with serving(command, folder, ports["-s3.port"], os.environ) as server:
        server.stride = 3
        yield server


@contextmanager
def serving(command, folder, port, environment):
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
    try:
        server = Server(port)
        for _ in range(900):
            try:
                server.client.create_bucket(Bucket=BUCKET)
                break
            except (BotoCoreError, ClientError):
                assert process.poll() is None, (folder / "log").read_text()
                time.sleep(0.1)
        else:
            pytest.fail((folder / "log").read_text())
        yield server
    finally:
        process.kill()
        process.wait()


def free_ports(count):
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


DROP, LOSE_ANSWER = "drop", "lose answer"


class Relay(ThreadingHTTPServer):
    """Passes requests on to a server. `rule(request)` may change one, or return DROP or LOSE_ANSWER."""

    def __init__(self, server):
        super().__init__((HOST, 0), Request)
        self.behind, self.rule, self.log = server, lambda request: None, []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def uri(self, path):
        return self.behind.uri(path, port=self.server_port)

    def handle_error(self, request, address):
        """A killed client resets its connections."""


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    @property
    def key(self):
        return unquote(self.path.partition("?")[0]).removeprefix(f"/{BUCKET}/")

    @property
    def is_write(self):
        return self.command not in ("GET", "HEAD")

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.log.append((self.command, self.key))
        fate = self.server.rule(self)
        self.close_connection = fate is not None
        if fate == DROP:
            return
        del self.headers["Expect"]
        onward = http.client.HTTPConnection(HOST, self.server.behind.port)
        onward.request(self.command, self.path, body, dict(self.headers))
        answer = onward.getresponse()
        content = answer.read()
        onward.close()
        if fate == LOSE_ANSWER:
            return
        self.send_response_only(answer.status)
        headers = {name.lower(): value for name, value in answer.getheaders()}
        headers.pop("transfer-encoding", None)
        for name, value in ({"content-length": str(len(content))} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay
