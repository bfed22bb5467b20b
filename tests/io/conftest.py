import pytest

from sts_encoder.io import ReadOptions, open_source


@pytest.fixture
def save(tmp_path):
    """Writes text or bytes, exactly as given, under a relative name."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def source(save):
    """Saves a file and opens it with the given reader flags."""
    return lambda name, content, **flags: open_source(save(name, content), ReadOptions(**flags))


@pytest.fixture
def rows(source):
    return lambda name, content, **flags: source(name, content, **flags).read().to_pylist()
