"""IR to machine code: a library of routines compiled once as they are needed, and a cache of kernels."""

import math
import os
import threading
import weakref
from collections.abc import Callable, Iterable, Mapping
from functools import cache, lru_cache

from llvmlite import binding as llvm

from thetahat.kernels.ir import Function, Type, Value

CACHED_KERNELS = 256
PREFIX = "thetahat."  # symbols are shared with every other user of llvmlite in the process
_HUGE = 2000  # lines of IR beyond which the optimiser is too slow to be worth waiting for
# Optimising takes this many nanoseconds and as many again for every so many lines, and saves this share of a run.
_OPTIMISING, _LINES, _SAVING = 3e6, 300, 0.15

_writers: dict[str, Callable[[], tuple[Function, str]]] = {}
_library: dict[str, "Code"] = {}
_compiling = threading.RLock()

if hasattr(os, "register_at_fork"):
    # A child forked in the middle of a compilation would inherit locks that nobody releases.
    os.register_at_fork(
        before=_compiling.acquire, after_in_parent=_compiling.release, after_in_child=_compiling.release
    )


@cache
def host() -> tuple[str, str]:
    """Return the name and the features of this processor."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def _new_machine(optimise: bool) -> llvm.TargetMachine:
    processor, features = host()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(processor, features, opt=int(optimise), jit=True)


# A machine that has compiled holds most of a megabyte, so all modules share one and engines only load code.
_compiler = cache(_new_machine)


class Code:
    """The machine code of one module. It is freed with the last reference, so whoever runs it holds one."""

    def __init__(self, text: str, names: Iterable[str], optimise: bool) -> None:
        # A context of its own takes the module's constants with it when it goes.
        with _compiling, llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
            engine = llvm.create_mcjit_compiler(module, _new_machine(optimise))
            engine.remove_module(module)  # it only had to start the engine, and take its data layout
            engine.add_object_file(llvm.ObjectFileRef.from_data(_compiler(optimise).emit_object(module)))
            engine.finalize_object()
            self.addresses: dict[str, int] = {name: engine.get_function_address(name) for name in names}
        weakref.finalize(self, _free, engine).atexit = False


def _free(engine: llvm.ExecutionEngine) -> None:
    with _compiling:
        engine.close()


def routine(name: str, write: Callable[..., Value | None], *parameters: Type) -> str:
    """Add a routine to the library, to be written by `write(*args)` when first needed. Return its symbol."""

    def writer() -> tuple[Function, str]:
        f = Function(PREFIX + name, *parameters)
        return f, f.finish(write(*f.args))

    _writers.setdefault(PREFIX + name, writer)
    return PREFIX + name


def _module(definitions: Mapping[Function, str]) -> str:
    needs = {name: line for f in definitions for name, line in f.needs.items()}
    defined = {f.name for f in definitions}
    return "\n".join([*(line for name, line in needs.items() if name not in defined), *definitions.values()])


def link(symbols: Iterable[str], *, optimise: bool = True) -> dict[str, int]:
    """Return the addresses of the library's routines among `symbols`. New ones compile together."""
    wanted = [symbol for symbol in symbols if symbol in _writers]
    with _compiling:
        new: dict[str, tuple[Function, str]] = {}
        pending = list(wanted)
        while pending:
            symbol = pending.pop()
            if symbol in _writers and symbol not in _library and symbol not in new:
                new[symbol] = _writers[symbol]()
                pending.extend(new[symbol][0].needs)
        if new:
            code = Code(_module(dict(new.values())), new, optimise)
            for symbol, address in code.addresses.items():
                llvm.add_symbol(symbol, address)
            _library.update(dict.fromkeys(new, code))
    return {symbol: _library[symbol].addresses[symbol] for symbol in wanted}


_cached = lru_cache(maxsize=CACHED_KERNELS)(Code)


class Source:
    """Functions that have no result, compiled quickly at first and again once their work repays the optimiser.

    The two versions give the same digits. Their text is the key of the cache.
    """

    def __init__(self, *functions: Function) -> None:
        self._text = _module({f: f.finish() for f in functions})
        self._names = tuple(f.name for f in functions)
        link(symbol for f in functions for symbol in f.needs)
        lines = self._text.count("\n")
        self._patience = _OPTIMISING * (1 + lines / _LINES) / _SAVING if lines < _HUGE else math.inf

    def code_for(self, work: float) -> Code:
        """Count a job of so many nanoseconds towards optimising, and return the code for it."""
        self._patience -= work
        with _compiling:
            return _cached(self._text, self._names, self._patience < 0)
