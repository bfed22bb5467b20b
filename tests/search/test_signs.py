import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from sts_encoder.native.kernel import runnable_variants
from sts_encoder.neighbours import Nearest
from sts_encoder.search import signs
from tests.conftest import ROOT
from tests.neighbours.test_join import clumps


def signs_of(vectors):
    return signs.Signs.of(vectors.astype(np.float16), np.arange(0, len(vectors), 3))


@pytest.mark.parametrize("variant", runnable_variants())
@pytest.mark.parametrize("dimensions", [21, 320])
def test_the_candidates_are_the_rows_within_the_margin(variant, dimensions, monkeypatch):
    monkeypatch.setenv("STS_KERNEL", variant)
    monkeypatch.setattr(signs, "LEAST_ROOM", 256)
    vectors = clumps(5010, dimensions, size=20).astype(np.float16)
    held, queries = signs_of(vectors[10:]), vectors[:10]
    found, sizes, kths = held._candidates(queries, 5, 12)
    for query, listed, size, kth in zip(queries, found, sizes, kths, strict=True):
        gaps = query - held.centre.astype(np.float64)
        widths = np.add.reduceat(gaps**2, np.arange(0, dimensions, 4))
        gaps *= (widths >= np.sort(widths)[len(widths) // 3]).repeat(4)[:dimensions]
        gaps = np.abs(gaps) * 510 / np.abs(gaps).sum() * ((held.vectors > held.centre) != (gaps > 0))
        estimates = np.add.reduceat(gaps, np.arange(0, dimensions, 4), axis=1).round().sum(axis=1)
        assert kth == np.sort(estimates)[4]
        assert (listed[:size] >> 8).tolist() == np.flatnonzero(estimates <= kth + 12).tolist()


@pytest.mark.parametrize("k", [1, 10, 2500])
def test_a_crowd_that_signs_cannot_order_is_searched_exactly(k, monkeypatch):
    monkeypatch.setattr(signs, "LEAST_ROOM", 256)
    vectors = clumps(3000)
    vectors[::4] = vectors[0] + vectors[::4] / 1000
    held = signs_of(vectors)
    queries, best = held.vectors[:40:4].copy(), Nearest(10, k, 0)
    signs.exact_search(best, queries, np.arange(10), held.vectors, np.arange(3000))
    assert held.nearest(queries, k, 0, 16, lambda rows: None).b.tolist() == best.pairs().b.tolist()


def test_arm_finds_the_same_candidates(tmp_path):
    if not (shutil.which("aarch64-linux-gnu-gcc") and shutil.which("qemu-aarch64")):
        pytest.skip("needs aarch64-linux-gnu-gcc and qemu-aarch64")

    def printed(*flags):
        source, built = Path(__file__).with_name("signs_driver.c"), tmp_path / "driver"
        command = ["aarch64-linux-gnu-gcc", "-O2", "-static", "-I", ROOT / "sts_encoder", *flags]
        subprocess.run([*command, source, "-o", built], check=True)
        return subprocess.check_output(["qemu-aarch64", built]).splitlines()

    assert len(expected := printed()) > 12 and printed("-DUSE_NEON") == expected
