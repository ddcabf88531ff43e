"""A program that prints what the NVIDIA driver answers, a line for each of its two libraries.

It has a process to itself: the driver reads its variables only once, and a broken one can hang or crash its caller.
"""

from __future__ import annotations

import ctypes
import json
import sys
from typing import Any, Callable

COMPUTE_CAPABILITY = (75, 76)  # CUdevice_attribute: major, minor


def ask_nvml() -> dict[str, Any]:
    """NVML sees every card, whatever CUDA_VISIBLE_DEVICES says."""
    import pynvml as nvml

    def optional(query: Callable[..., Any], *arguments: Any) -> Any:
        """Any query may be unsupported on a card, or forbidden in a container."""
        try:
            answer = query(*arguments)
        except nvml.NVMLError:
            return None
        return answer.decode(errors="replace") if isinstance(answer, bytes) else answer

    def describe(handle: Any) -> dict[str, Any]:
        memory = optional(nvml.nvmlDeviceGetMemoryInfo, handle)
        return {
            "name": optional(nvml.nvmlDeviceGetName, handle),
            "uuid": optional(nvml.nvmlDeviceGetUUID, handle),
            "capability": optional(nvml.nvmlDeviceGetCudaComputeCapability, handle) or (),
            "total_bytes": memory and memory.total,
            "free_bytes": memory and memory.free,
            "holders": [
                (each.pid, optional(nvml.nvmlSystemGetProcessName, each.pid), each.usedGpuMemory)
                for each in optional(nvml.nvmlDeviceGetComputeRunningProcesses, handle) or []
            ],
        }

    try:
        nvml.nvmlInit()
        handles = [optional(nvml.nvmlDeviceGetHandleByIndex, index) for index in range(nvml.nvmlDeviceGetCount())]
    except nvml.NVMLError as error:
        return {"nvml_error": type(error).__name__.removeprefix("NVMLError_")}
    cards = [describe(handle) for handle in handles if handle is not None]
    return {"version": optional(nvml.nvmlSystemGetDriverVersion), "cards": cards}


def ask_cuda() -> dict[str, Any]:
    """The cards that a CUDA program sees, in its order. No context is made, so no card's memory is touched."""
    try:
        cuda = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return {"loads": False}

    def number(function: str, *arguments: int) -> int:
        value = ctypes.c_size_t()
        getattr(cuda, function)(ctypes.byref(value), *arguments)
        return value.value

    def text(function: str, length: int, *arguments: int) -> bytes:
        buffer = ctypes.create_string_buffer(length)
        getattr(cuda, function)(buffer, *arguments)
        return buffer.raw

    def describe(device: int) -> dict[str, Any]:
        digits = text("cuDeviceGetUuid", 16, device).hex()
        return {
            "name": text("cuDeviceGetName", 256, 256, device).partition(b"\0")[0].decode(errors="replace"),
            "uuid": f"GPU-{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}",
            "capability": [number("cuDeviceGetAttribute", part, device) for part in COMPUTE_CAPABILITY],
            "total_bytes": number("cuDeviceTotalMem_v2", device),
        }

    status = cuda.cuInit(0)
    version = number("cuDriverGetVersion")
    count = 0 if status else number("cuDeviceGetCount")
    visible = [describe(number("cuDeviceGet", index)) for index in range(count)]
    return {"loads": True, "cu_init": status, "cuda": version, "visible": visible}


if __name__ == "__main__":
    sys.path[:] = sys.argv[1:]
    for ask in (ask_nvml, ask_cuda):
        try:
            print(json.dumps(ask()), flush=True)
        except (ImportError, AttributeError) as error:
            # A library without a function that every driver of the last ten years has: its facts stay unknown.
            print(error, file=sys.stderr)
