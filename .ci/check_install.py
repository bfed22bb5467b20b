"""Run by .ci/installed: the installed package is whole, and uses the kernels that the processor allows."""

import sys
from pathlib import Path

import sts_encoder
from sts_encoder.native import compiler, variant

package = Path(sts_encoder.__file__).parent
assert package.is_relative_to(sys.prefix), f"imported from {package}"
assert (package / "_bundled" / "jobs" / "embed.py").is_file(), "the Spark jobs are missing"
assert compiler.find_compiler() is None, "a compiler is within reach"
built = compiler.compile_all(package, package / "native" / "lib")  # fails if a plain kernel is missing
assert {path.name.split("-")[-2] for path in built} == set(compiler.VARIANTS), "a variant is missing"
features = set(Path("/proc/cpuinfo").read_text().split())
needs = {
    "avx512": "avx512_vnni",
    "avxvnni": "avx_vnni",
    "avx2": "avx2",
    "dotprod": "asimddp",
    "neon": "asimd",
}
fastest = next((name for name, feature in needs.items() if feature in features), "portable")
assert variant() == fastest, f"uses the {variant()} kernels"
