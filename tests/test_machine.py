import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest

from sts_encoder import machine
from tests.conftest import ROOT


@pytest.mark.parametrize(("cores", "asked", "threads"), [(2, "", 2), (64, "", 64), (2, "5", 5)])
def test_our_threads_and_arrows_follow_the_quota_on_a_large_host(monkeypatch, cores, asked, threads):
    monkeypatch.setattr(machine, "usable_cores", lambda: cores)
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    before = pa.cpu_count()
    try:
        pa.set_cpu_count(64)
        machine.hold_arrow_to_quota()
        assert machine.thread_count() == pa.cpu_count() == threads
    finally:
        pa.set_cpu_count(before)


@pytest.mark.skipif(not hasattr(os, "geteuid"), reason="needs file modes")
def test_a_home_that_cannot_be_written_gets_a_private_cache(monkeypatch, tmp_path):
    (tmp_path / "home").touch()
    monkeypatch.delenv("STS_CACHE", raising=False)
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    folder = machine.cache_folder()
    assert not folder.is_relative_to(tmp_path) and folder.stat().st_mode & 0o777 == 0o700


def test_no_module_needs_fcntl_to_be_imported():
    script = "import sys; sys.modules['fcntl'] = None; from sts_encoder import api, search, state"
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)


def test_threads_that_ask_at_once_share_one_result():
    @machine.once
    def slow():
        time.sleep(0.05)
        return object()

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: slow(), range(4)))) == 1
