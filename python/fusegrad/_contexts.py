"""Contexts that follow PyTorch's device, stream and settings."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

import torch

from . import _native

# CUDA's other name for the default stream. PyTorch calls it 0, which asks fg_open for a new one.
CUDA_STREAM_LEGACY = 1

Config = tuple[str, int, int, bool, bool]  # the arguments of open_context

# A context holds nothing between calls, so any thread may use any that is idle.
_idle: dict[tuple[torch.device, Config], list[object]] = {}


def _config(device: torch.device) -> Config:
    if device.type != "cuda":
        return device.type, 0, torch.get_num_threads(), False, False
    stream = torch.cuda.current_stream(device).cuda_stream or CUDA_STREAM_LEGACY
    return "cuda", stream, 1, torch.are_deterministic_algorithms_enabled(), _allows_tf32()


def _allows_tf32() -> bool:
    matmul = torch.backends.cuda.matmul
    # Where the newer setting exists, it reflects the older, and the older refuses to be read
    # once the newer has been set.
    precision = getattr(matmul, "fp32_precision", None)
    return bool(matmul.allow_tf32 if precision is None else precision == "tf32")


@contextmanager
def context_on(device: torch.device) -> Iterator[object]:
    """A context for one call. Errors stick, so if that call raises, the context is not reused."""
    config = _config(device)
    idle = _idle.setdefault((device, config), [])
    with torch.cuda.device(device) if device.type == "cuda" else nullcontext():
        try:
            context = idle.pop()
        except IndexError:
            context = _native.open_context(*config)
        yield context
        idle.append(context)
