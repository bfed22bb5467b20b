"""Compiles the package's C kernels. Imports nothing but the standard library: the build hook runs it."""

import hashlib
import importlib.util
import os
import platform
import posixpath
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import NamedTuple

# Left to fuse products and sums as they like, compilers would each give other vectors.
COMMON_FLAGS = ["-O3", "-std=gnu11", "-shared", "-fPIC", "-fno-math-errno", "-ffp-contract=off"]
WARNING_FLAGS = ["-Wall", "-Wno-psabi"]
SHARED_HEADERS = "native"

_INCLUDE = re.compile(r'^\s*#\s*include\s+"([^"]+)"', re.MULTILINE)
_DOT_PRODUCT = "-march=armv8.2-a+dotprod"
# Zig takes `-march` for the name of a processor.
_IN_ZIG = {_DOT_PRODUCT: "-mcpu=baseline+v8_2a+dotprod"}


class Variant(NamedTuple):
    """A build. One that lists `kernels` makes only those faster, and takes the others from its `base`."""

    flags: tuple[str, ...] = ()
    kernels: tuple[str, ...] = ()
    base: str = "portable"


_GRUS = ("encoder/gru", "encoder/gru8")
_AVX2 = ("-mavx2", "-mfma", "-mf16c")
_AVX512 = (*_AVX2, "-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mavx512vnni")
X86_VARIANTS = {
    "avx2": Variant(_AVX2),
    "avxvnni": Variant((*_AVX2, "-mavxvnni"), _GRUS, "avx2"),
    "avx512": Variant(_AVX512, (*_GRUS, "neighbours/route", "neighbours/scan", "search/signs"), "avx2"),
}
ARM_VARIANTS = {
    "neon": Variant(("-DUSE_NEON",), ("encoder/gru", "search/signs")),
    "dotprod": Variant(("-DUSE_NEON", _DOT_PRODUCT), ("encoder/gru8",), "neon"),
}
_BY_MACHINE = {"x86_64": X86_VARIANTS, "amd64": X86_VARIANTS, "aarch64": ARM_VARIANTS, "arm64": ARM_VARIANTS}
VARIANTS = {"portable": Variant(), **_BY_MACHINE.get(platform.machine().lower(), {})}  # slowest first


def find_compiler() -> list[str] | None:
    """The command that compiles C here: `$CC`, the system's compiler, or Zig's from PyPI."""
    if os.environ.get("CC"):
        return shlex.split(os.environ["CC"])
    for name in ("cc", "gcc", "clang"):
        if shutil.which(name):
            return [name]
    if importlib.util.find_spec("ziglang"):
        # Zig would otherwise tune even the portable variant to the building machine.
        return [sys.executable, "-m", "ziglang", "cc", "-mcpu=baseline"]
    return None


def flags(variant: str) -> list[str]:
    further = shlex.split(os.environ.get("STS_CFLAGS", ""))
    return [*COMMON_FLAGS, *WARNING_FLAGS, *VARIANTS[variant].flags, *further]


def spelled_for(compiler: list[str], options: list[str]) -> list[str]:
    is_zig = any(Path(word).stem in ("zig", "ziglang") for word in compiler)
    return [_IN_ZIG.get(each, each) for each in options] if is_zig else options


def build_of(kernel: str, variant: str) -> str:
    """The variant whose library serves this kernel."""
    _, kernels, base = VARIANTS[variant]
    return build_of(kernel, base) if kernels and kernel not in kernels else variant


def read_sources(package: Traversable, kernel: str) -> dict[str, bytes]:
    """A kernel's C file and all that it includes, by their paths in the package. The kernel comes first."""
    sources: dict[str, bytes] = {}

    def add(path: str) -> None:
        if path in sources:
            return
        sources[path] = package.joinpath(path).read_bytes()
        for name in _INCLUDE.findall(sources[path].decode()):
            places = (posixpath.join(folder, name) for folder in (posixpath.dirname(path), SHARED_HEADERS))
            found = [each for each in map(posixpath.normpath, places) if package.joinpath(each).is_file()]
            if not found:
                raise RuntimeError(f"{path} includes {name}, which is not beside it or in {SHARED_HEADERS}/")
            add(found[0])

    add(f"{kernel}.c")
    return sources


def write_sources(sources: dict[str, bytes], folder: Path) -> None:
    for path, content in sources.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content)


def find_kernels(package: Path) -> list[str]:
    """Every C file of the package that no other one includes, named as `Kernel` takes it."""
    names = sorted(file.relative_to(package).with_suffix("").as_posix() for file in package.rglob("*.c"))
    included = {path for name in names for path in list(read_sources(package, name))[1:]}
    return [name for name in names if f"{name}.c" not in included]


def library_name(kernel: str, variant: str, sources: dict[str, bytes]) -> str:
    """Names the library after its sources, so that a stale build is never loaded."""
    recipe = " ".join([sys.platform, platform.machine(), *flags(variant)])
    digest = hashlib.sha256(b"".join([recipe.encode(), *sources.values()])).hexdigest()[:12]
    return f"{kernel.replace('/', '-')}-{variant}-{digest}.so"


def compile_library(sources: dict[str, bytes], variant: str, target: Path) -> None:
    compiler = find_compiler()
    if compiler is None:
        raise RuntimeError(
            f"{target.name} is not built and there is no C compiler: install the package with pip, "
            "which builds it, or run `pip install ziglang`"
        )
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        write_sources(sources, Path(scratch))
        options = [*spelled_for(compiler, flags(variant)), f"-I{SHARED_HEADERS}"]
        command = [*compiler, *options, next(iter(sources)), "-o", "kernel.so", "-lm"]
        done = subprocess.run(command, cwd=scratch, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"compiling {target.name} failed:\n{done.stderr}")
        Path(scratch, "kernel.so").replace(target)


def compile_all(package: Path, folder: Path) -> list[Path]:
    """Builds every variant of every kernel into `folder`, but for those that it or the package holds."""
    libraries = []
    for kernel in find_kernels(package):
        sources = read_sources(package, kernel)
        for variant in dict.fromkeys(build_of(kernel, variant) for variant in VARIANTS):
            name = library_name(kernel, variant, sources)
            installed = package / "native" / "lib" / name
            target = installed if installed.exists() else folder / name
            try:
                if not target.exists():
                    compile_library(sources, variant, target)
                libraries.append(target)
            except RuntimeError as error:
                if not VARIANTS[variant].kernels:
                    raise
                # An old compiler lacks the newest instructions, and must still install the package.
                print(f"warning: the {variant} kernels are left out: {error}", file=sys.stderr)
    return libraries
