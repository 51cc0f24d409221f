"""numba's compiler, changed so that a kernel and all that it calls are optimised once, together."""

import gc
from collections.abc import Callable
from typing import Any

from llvmlite.binding import Linkage, ModuleRef, parse_assembly
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Fragment(JITCodeLibrary):
    """A function that is compiled on the way to a kernel, to be linked into its callers.

    numba would optimise it and generate its machine code, and then do both again for each caller.
    That is done here only if Python or C can call it too.
    """

    @property
    def _has_entry(self) -> bool:
        names = (function.name for function in self._final_module.functions)
        return any(name.startswith(("_ZN7cpython", "cfunc.")) for name in names)

    def _optimize_functions(self, module: ModuleRef) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        if self._has_entry:
            super()._optimize_final_module()

    def _finalize_final_module(self) -> None:
        whole = self._final_module
        if not self._has_entry:
            # numba writes to the function's environment, so that alone needs an address.
            shared = (v for v in whole.global_variables if v.linkage == Linkage.common)
            self._final_module = parse_assembly("\n".join(map(str, shared)))
        super()._finalize_final_module()
        self._final_module = whole


class _Library(JITCodeLibrary):
    """Machine code that calls only its own copies of other kernels.

    numba would use whichever copy a process loaded first. Copies round differently, so a seed
    would give other draws in the run that compiles than in later ones.
    """

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr:
                # An "internal" copy keeps its name, so others would call it, with arguments that
                # the optimiser has since changed.
                function.linkage = "private"
        super()._optimize_final_module()


class SelfContained(Compiler):
    """Writes a function to a ``_Library``, and each function that it calls to a ``_Fragment``."""

    def compile_extra(self, function: Callable) -> Any:
        codegen = self.state.targetctx.codegen()
        self.state.library = _Library(codegen, function.__qualname__)
        self.state.library.enable_object_caching()
        # numba holds its lock meanwhile, so no other thread compiles with these settings.
        library, thresholds = codegen._library_class, gc.get_threshold()
        codegen._library_class = _Fragment
        gc.set_threshold(200_000)  # the compiler makes millions of objects that live long
        try:
            return super().compile_extra(function)
        finally:
            codegen._library_class = library
            gc.set_threshold(*thresholds)
