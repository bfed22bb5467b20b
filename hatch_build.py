"""Build hook that compiles the C kernels into the wheel, so that no run pays for a compiler."""

import platform
import re
import runpy
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PACKAGE = Path(__file__).parent / "sts_encoder"
OLDEST_GLIBC = 17  # 2.17, the oldest that pip accepts on every processor
# Run by path: the package's own dependencies are absent from the build environment.
compiler = runpy.run_path(str(PACKAGE / "native" / "compiler.py"))


class KernelBuildHook(BuildHookInterface):
    def dependencies(self) -> list[str]:
        return [] if compiler["find_compiler"]() else ["ziglang>=0.13"]

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if self.target_name != "wheel":
            return
        libraries = compiler["compile_all"](PACKAGE, PACKAGE / "native" / "lib")
        if version == "editable":
            return
        build_data["artifacts"] += [path.relative_to(PACKAGE.parent).as_posix() for path in libraries]
        build_data["pure_python"] = False
        # The kernels are loaded through ctypes, so one wheel serves every Python version.
        build_data["tag"] = f"py3-none-{platform_tag(libraries)}"


def platform_tag(libraries: list[Path]) -> str:
    """The kernels link only the C library, so the newest version of it that they name decides the tag."""
    tag = re.sub(r"[-.]", "_", sysconfig.get_platform())
    if not tag.startswith("linux_") or platform.libc_ver()[0] != "glibc":
        return tag
    content = b"".join(path.read_bytes() for path in libraries).replace(b"GLIBC_ABI_DT_RELR", b"GLIBC_2.36")
    minor = max([OLDEST_GLIBC, *map(int, re.findall(rb"GLIBC_2\.(\d+)", content))])
    return tag.replace("linux", f"manylinux_2_{minor}")
