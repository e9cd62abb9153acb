"""Which processor to compile for, and whether to check bounds. numba's variables decide both."""

import os
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple


class Settings(NamedTuple):
    triple: str
    processor: str
    features: str
    checks_bounds: bool

    def target_machine(self) -> Any:
        import llvmlite.binding as llvm

        return llvm.Target.from_triple(self.triple).create_target_machine(
            self.processor,
            self.features,
            opt=3,
            # The relocations that LLVM's in-memory linker handles on each architecture
            reloc={"x86": "static", "pow": "pic"}.get(self.triple[:3], "default"),
            jit=True,
        )


@cache
def settings() -> Settings:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    chosen, features = os.environ.get("NUMBA_CPU_NAME", ""), ""
    # LLVM also calls a processor that is newer than itself generic, but still knows its features.
    if chosen.lower() != "generic":
        with suppress(RuntimeError):  # LLVM cannot list them on every system.
            features = llvm.get_host_cpu_features().flatten()
    return Settings(
        llvm.get_process_triple(),
        chosen or llvm.get_host_cpu_name(),
        os.environ.get("NUMBA_CPU_FEATURES", features),
        os.environ.get("NUMBA_BOUNDSCHECK", "") not in ("", "0"),
    )
