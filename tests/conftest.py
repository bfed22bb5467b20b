import functools
import gc
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
# With torch and pandas loaded, each full collection walks millions of objects.
gc.set_threshold(50_000)


@pytest.fixture(scope="session")
def data_dir():
    """The public data sets laid out as in docs/model.md: $STS_DATA, or shared/data beside the checkout."""
    folder = Path(os.environ.get("STS_DATA", ROOT.parent / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public data sets are missing; set STS_DATA to their folder")
    return folder


@pytest.fixture(scope="session", autouse=True)
def shipped_models_are_read_once():
    """Reading and checking one is a third of a small run."""
    from sts_encoder.encoder import encoder

    read, once = encoder.read_model, functools.cache(encoder.read_model)
    shipped = encoder.SHIPPED_MODEL.parent
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(encoder, "read_model", lambda path: (once if path.parent == shipped else read)(path))
        yield


@pytest.fixture(scope="session")
def encoder():
    from sts_encoder import Encoder

    return Encoder.load()


@pytest.fixture
def by_score(monkeypatch):
    """For made-up vectors and words, which `--match wording` would read: the score and the guard decide."""
    from sts_encoder.match.wording import verifier

    class ByScore(verifier.Wording):
        can_refuse = False
        verify, edits = verifier.Verifier.verify, verifier.Verifier.edits

    monkeypatch.setattr(verifier, "Wording", ByScore)


@pytest.fixture
def sts(tmp_path):
    """Runs the real command in the test's folder and checks its exit status."""

    def run(*arguments, status=0, **options):
        command = [sys.executable, str(ROOT / "cli.py"), *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, **{"cwd": tmp_path, **options})
        assert done.returncode == status, done.stderr
        return done

    return run
