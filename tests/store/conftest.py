import itertools
import uuid

import pytest

from tests.store import servers


@pytest.fixture(scope="package", params=servers.PROGRAMS)
def server(request, tmp_path_factory):
    with servers.started(request.param, tmp_path_factory.mktemp("s3")) as started:
        yield started


@pytest.fixture
def relay(server, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    with servers.Relay(server) as started:
        yield started
        started.shutdown()


@pytest.fixture
def key():
    """A place in the bucket that no other test uses."""
    return uuid.uuid4().hex


@pytest.fixture
def new_machine(tmp_path, monkeypatch):
    """Gives what follows an empty cache of states, and returns it."""
    numbers = itertools.count()

    def switch():
        cache = tmp_path / f"cache{next(numbers)}"
        monkeypatch.setattr("sts_encoder.store.ledger.cache_folder", lambda: cache)
        return cache

    return switch
