"""Numba's compiler, adjusted so that a deep tree of calls compiles in half the time.

Numba optimises each function and makes machine code of it, together with all that it calls. Only
the code of a kernel that Python calls ever runs, so its helpers stop at LLVM's intermediate form.
"""

import inspect
from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary, JITCPUCodegen
from numba.core.compiler import Compiler

from breakeven.utils.garbage import collection_paused
from breakeven.utils.idle_cores import compiling_other_families
from breakeven.utils.progress import announce_compilation
from breakeven.utils.threads import interrupt_if_abandoned

# If a Numba lacks one of these, it compiles in its own, slower way.
_OVERRIDDEN = "_optimize_functions", "_optimize_final_module", "_finalize_final_module"
# Up to Numba 0.61, this takes a module and gives one manager for all its functions.
_HAS_NEW_PASS_MANAGER = hasattr(JITCPUCodegen, "_function_pass_manager") and list(
    inspect.signature(JITCPUCodegen._function_pass_manager).parameters
) == ["self", "kwargs"]


class KernelCompiler(Compiler):
    """Compiles a function that Python calls."""

    def compile_extra(self, function: Any) -> Any:
        interrupt_if_abandoned()
        announce_compilation()
        with collection_paused(), compiling_other_families(function.__module__):
            return super().compile_extra(function)


class HelperCompiler(Compiler):
    """Compiles a function that only compiled code calls, without making machine code."""

    def define_pipelines(self) -> list[Any]:
        interrupt_if_abandoned()
        state = self.state
        if all(hasattr(JITCodeLibrary, name) for name in _OVERRIDDEN):
            state.library = _IrLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
        return super().define_pipelines()


class _IrLibrary(JITCodeLibrary):
    """A code library that stops at LLVM's intermediate form."""

    def _optimize_functions(self, module: Any) -> None:
        """Run the function passes, skipping declarations. Without them boosting is 15% slower."""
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
        """Ignore the pointer that Numba would write into the machine code's data."""
        return SimpleNamespace(set_env=lambda name, environment: None)
