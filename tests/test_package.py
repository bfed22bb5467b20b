"""The package as people install and import it."""

import os
import platform
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def python(*arguments, **options):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_help_lists_every_command_without_heavy_imports():
    code = (
        "import sys; from sts_encoder.cli.app import sts; sts(['--help'], standalone_mode=False); "
        "print(sorted({'numpy', 'pyarrow', 'faiss', 'torch', 'pyspark'} & set(sys.modules)))"
    )
    output = python("-c", code, cwd=ROOT)
    assert output.endswith("[]\n")
    assert all(f"  {name} " in output for name in ("dedup", "embed", "score", "search", "train", "adapt"))


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    pytest.importorskip("hatchling")
    folder = tmp_path_factory.mktemp("dist")
    python("-m", "hatchling", "build", "--target", "wheel", "--directory", folder, cwd=ROOT)
    (file,) = folder.glob("*.whl")
    return file


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="manylinux wheels are built with glibc")
def test_auditwheel_agrees_with_the_wheels_manylinux_tag(wheel):
    pytest.importorskip("auditwheel")
    report = python("-m", "auditwheel", "show", wheel)
    needed = re.search(r'platform\s+tag:\s+"manylinux_2_(\d+)_', report)[1]
    (claimed,) = re.findall(r"-py3-none-manylinux_2_(\d+)_", wheel.name)
    assert int(needed) <= int(claimed)


def test_the_wheel_runs_the_main_job_without_the_checkout_or_a_compiler(wheel, tmp_path):
    zipfile.ZipFile(wheel).extractall(tmp_path / "site")
    env = os.environ | {
        "PYTHONPATH": str(tmp_path / "site"),
        "CC": "false",
        "STS_CACHE": str(tmp_path / "cache"),
    }
    code = "import sts_encoder.cli as cli; print(cli.__file__); cli.main()"
    output = python("-c", code, "dedup", "--input", ROOT / "examples" / "support.csv", cwd=tmp_path, env=env)
    assert output.startswith(str(tmp_path / "site"))
    assert (tmp_path / "support-dedup" / "run.json").is_file()
    assert (tmp_path / "site" / "sts_encoder" / "_bundled" / "jobs" / "embed.py").is_file()
