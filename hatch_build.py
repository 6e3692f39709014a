"""The build hook that puts compiled kernels in the wheel. See docs/installing.md."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SETTING = "BREAKEVEN_PRECOMPILE"


class PrecompileHook(BuildHookInterface[Any]):
    """Compiles in other processes, which import the package from its source."""

    _folder: str | None = None

    def dependencies(self) -> list[str]:
        if not (words := _words()):
            return []
        nvrtc = [] if "cpu" in words else self.metadata.config["dependency-groups"]["nvrtc"]
        return self.metadata.core.dependencies + nvrtc

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable" or not _words():
            return
        self._folder = tempfile.mkdtemp()
        # pip isolates a build through PYTHONPATH, so that must stay.
        paths = [str(Path(self.root, "src")), *filter(None, [os.environ.get("PYTHONPATH")])]
        variables = {"PYTHONPATH": os.pathsep.join(paths), "BREAKEVEN_CACHE_DIR": self._folder}
        command = [sys.executable, "-m", "breakeven.calibration.precompile", *_words()]
        if subprocess.run(command, env=os.environ | variables).returncode:
            raise RuntimeError(f"The kernels did not compile. {SETTING}=none skips this step.")
        build_data["force_include"][str(Path(self._folder, "kernels"))] = "breakeven/precompiled"
        # The code suits one version of Python on one platform, and the wheel's tag must say so.
        build_data["pure_python"], build_data["infer_tag"] = False, True

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if self._folder:
            shutil.rmtree(self._folder)


def _words() -> list[str]:
    words = (os.environ.get(SETTING) or "all").split(",")
    has_cuda = sys.platform == "linux" or sysconfig.get_platform() == "win-amd64"
    return [] if words == ["none"] else words + ["cpu"] * (not has_cuda)
