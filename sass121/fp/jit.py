"""LLVM IR to machine code for this host, kept in the user's cache between runs."""

import ctypes
import threading
from collections.abc import Callable
from typing import Any

import llvmlite
from llvmlite import binding as llvm

from sass121.files import cached_bytes
from sass121.fp.tracing import ENTRY

_lock = threading.Lock()  # LLVM's context is not thread-safe
_engines: list[Any] = []  # an engine owns the code that it loaded


def load(source: str) -> Callable[[int, int, int], int]:
    """The entry point of a module. A call releases the interpreter lock."""
    with _lock:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        host = llvm.get_process_triple(), llvm.get_host_cpu_name(), _host_features()
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _machine(*host))
        key = source, host, llvmlite.__version__
        code = cached_bytes("native", key, lambda: compile_object(source, *host))
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
        _engines.append(engine)
        prototype = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_int64, *[ctypes.c_void_p] * 2)
        return prototype(engine.get_function_address(ENTRY))


def compile_object(source: str, triple: str, cpu: str, features: str) -> bytes:
    machine = _machine(triple, cpu, features)
    module = llvm.parse_assembly(source)
    module.triple, module.data_layout = triple, str(machine.target_data)
    module.verify()
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2))
    builder.getModulePassManager().run(module, builder)
    return bytes(machine.emit_object(module))


def _host_features() -> str:
    try:
        return str(llvm.get_host_cpu_features().flatten())
    except RuntimeError:  # LLVM cannot tell on some hosts, and then goes by the CPU's name
        return ""


def _machine(triple: str, cpu: str, features: str) -> Any:
    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(cpu, features, opt=3, codemodel="jitdefault", jit=True)
