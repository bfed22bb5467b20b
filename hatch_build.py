"""Build hook that compiles the C kernels into the wheel, so that no run pays for a compiler."""

import runpy
import sysconfig
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

PACKAGE = Path(__file__).parent / "sts_encoder"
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
        build_data["tag"] = "py3-none-" + sysconfig.get_platform().replace("-", "_").replace(".", "_")
