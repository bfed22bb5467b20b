import os

import pyarrow as pa
import pytest

from sts_encoder import machine


def version_1(folder, quota):
    return {f"cpu/{folder}cpu.cfs_quota_us": f"{quota}\n", f"cpu/{folder}cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/", {"cpu.max": "200000 100000\n"}, 2),
        ("0::/", {"cpu.max": "25000 50000\n"}, 1),
        ("0::/", {"cpu.max": "max 100000\n"}, None),
        ("0::/pod/a:b", {"pod/a:b/cpu.max": "800000 100000\n", "pod/cpu.max": "250000 100000\n"}, 3),
        ("0::/pod/app", {"pod/app/cpu.max": "max 100000\n", "other/cpu.max": "100000 100000\n"}, None),
        ("4:cpu,cpuacct:/docker/1f\n0::/", version_1("", 400000), 4),
        ("3:cpuset:/x\n1:cpu:/job", version_1("", -1) | version_1("job/", 150000) | version_1("x/", 9), 2),
        ("1:cpu:/", version_1("", -1), None),
        (None, {}, None),
    ],
)
def test_the_quota_is_read_from_either_version_of_control_groups(tmp_path, groups, files, cores):
    files = {f"sys/fs/cgroup/{name}": content for name, content in files.items()}
    for name, content in (files | ({"proc/self/cgroup": f"{groups}\n"} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert machine.cpu_quota(tmp_path) == cores


@pytest.mark.parametrize(
    ("quota", "asked", "threads"), [(2, "", 2), (None, "", 64), (99, "", 64), (2, "5", 5)]
)
def test_our_threads_and_arrows_follow_the_quota_on_a_large_host(monkeypatch, quota, asked, threads):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.setattr(machine, "cpu_quota", lambda: quota)
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    before = pa.cpu_count()
    try:
        pa.set_cpu_count(64)
        machine.hold_arrow_to_quota()
        assert machine.thread_count() == pa.cpu_count() == threads
    finally:
        pa.set_cpu_count(before)
