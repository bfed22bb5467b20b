import signal
from types import SimpleNamespace

import pytest

from sts_encoder.cli import app


@pytest.fixture
def cli(tmp_path, monkeypatch, capsys):
    """Runs `sts` in this process and in the test's folder, and checks its exit status."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *arguments: None)

    def run(*arguments, status=0):
        with pytest.raises(SystemExit) as stop:
            app.main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert stop.value.code == status, err
        return SimpleNamespace(stdout=out, stderr=err)

    return run
