"""What the Spark tests use of tests/store/servers.py."""

import pytest

from tests.store.servers import HOST, free_ports, put, started

__all__ = ["HOST", "free_ports", "put", "uri"]


@pytest.fixture(scope="module")
def uri(tmp_path_factory):
    with started("minio", tmp_path_factory.mktemp("s3")) as server:
        yield server.uri
