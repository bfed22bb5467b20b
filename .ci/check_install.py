"""Run by .ci/installed: the installed package is whole, and uses the kernels that the processor allows."""

import sys
from pathlib import Path

import sts_encoder
from sts_encoder.native import compiler, variant

package = Path(sts_encoder.__file__).parent
assert package.is_relative_to(sys.prefix), f"imported from {package}"
assert compiler.find_compiler() is None, "a compiler is within reach"
compiler.compile_all(package, package / "native" / "lib")  # fails if any kernel is still to be built
features = set(Path("/proc/cpuinfo").read_text().split())
assert (variant() != "portable") == ({"avx2", "fma", "f16c"} <= features), f"uses the {variant()} kernels"
