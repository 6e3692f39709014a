"""The build hook that puts compiled kernels in the wheel. docs/installing.md has its setting."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

SETTING = "BREAKEVEN_PRECOMPILE"


class PrecompileHook(BuildHookInterface[Any]):
    """Compiles in other processes, which import the package from its source."""

    _folder: str | None = None

    def dependencies(self) -> list[str]:
        return self.metadata.core.dependencies if _families() else []

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable" or not _families():
            return
        self._folder = tempfile.mkdtemp()
        # pip isolates a build through PYTHONPATH, so that must stay.
        paths = [str(Path(self.root, "src")), *filter(None, [os.environ.get("PYTHONPATH")])]
        variables = {"PYTHONPATH": os.pathsep.join(paths), "BREAKEVEN_CACHE_DIR": self._folder}
        command = [sys.executable, "-m", "breakeven.calibration.precompile", *_families()]
        if subprocess.run(command, env=os.environ | variables).returncode:
            raise RuntimeError(f"The kernels did not compile. {SETTING}=none skips this step.")
        build_data["force_include"][str(Path(self._folder, "kernels"))] = "breakeven/precompiled"
        # The code suits one version of Python on one platform, and the wheel's tag must say so.
        build_data["pure_python"], build_data["infer_tag"] = False, True

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if self._folder:
            shutil.rmtree(self._folder)


def _families() -> list[str]:
    setting = os.environ.get(SETTING) or "all"
    return [] if setting == "none" else setting.split(",")
