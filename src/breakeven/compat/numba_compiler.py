"""Numba's compiler, adjusted so that a deep tree of calls compiles in half the time.

Numba optimises each function and makes machine code of it, together with all that it calls. Only
the root's machine code ever runs, so the others stop at LLVM's intermediate form.
"""

import gc
import inspect
from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary, JITCPUCodegen
from numba.core.compiler import Compiler

from breakeven.utils.progress import announce_compilation

# If a Numba lacks one of these, it compiles in its own, slower way.
_OVERRIDDEN = "_optimize_functions", "_optimize_final_module", "_finalize_final_module"
# Up to Numba 0.61, this takes a module and gives one manager for all its functions.
_HAS_NEW_PASS_MANAGER = hasattr(JITCPUCodegen, "_function_pass_manager") and list(
    inspect.signature(JITCPUCodegen._function_pass_manager).parameters
) == ["self", "kwargs"]


class Root(Compiler):
    def compile_extra(self, function: Any) -> Any:
        announce_compilation()
        was_collecting = gc.isenabled()
        gc.disable()  # It would spend a tenth of the time on objects that are all still in use.
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()


class Part(Compiler):
    def define_pipelines(self) -> list[Any]:
        state = self.state
        if all(hasattr(JITCodeLibrary, name) for name in _OVERRIDDEN):
            state.library = _Unbuilt(state.targetctx.codegen(), state.func_id.func_qualname)
        return super().define_pipelines()


class _Unbuilt(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        """Left for the root to do, boosting ran 15% slower. Numba would do declarations too."""
        if not _HAS_NEW_PASS_MANAGER:
            super()._optimize_functions(module)
            return
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> Any:
        """Numba would write a pointer into the machine code's data."""
        return SimpleNamespace(set_env=lambda name, environment: None)
