"""A clean sanitised run means something only if a real fault would have ended it."""

import os
import subprocess
import sys

import pytest

FAULT = """
import numpy as np
from sts_encoder.native import Kernel
Kernel("text/normalise").hash_texts(np.zeros(8, np.uint8), {offsets}, 1, 0, np.zeros(1, np.uint64))
"""


@pytest.mark.skipif("sanitize" not in os.environ.get("STS_CFLAGS", ""), reason="needs .ci/sanitised")
@pytest.mark.parametrize(
    ("offsets", "report"),
    [("np.array([0, 9])", "heap-buffer-overflow"), ("np.array([-9, 2**63 - 1])", "runtime error")],
)
def test_a_fault_in_a_kernel_is_fatal(offsets, report):
    command = [sys.executable, "-c", FAULT.format(offsets=offsets)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode != 0 and report in done.stderr
