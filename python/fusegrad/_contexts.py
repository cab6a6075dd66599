"""Contexts that follow PyTorch's device, stream and settings."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext

import torch

from . import _native

# CUDA's other name for the default stream. PyTorch calls it 0, which asks fg_open for a new one.
CUDA_STREAM_LEGACY = 1

Config = tuple[str, int, int, bool, bool]  # the arguments of open_context

# A context holds nothing between calls, so any thread may use any that is idle.
_idle: dict[tuple[torch.device, Config], list[object]] = {}

# A CUDA graph's kernels use their context's workspace, so that context must stay open.
_in_graphs: set[object] = set()

_deferrals: list[None] = []  # one for each open deferred_checks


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


def _current(device: torch.device) -> AbstractContextManager[object]:
    return torch.cuda.device(device) if device.type == "cuda" else nullcontext()


@contextmanager
def context_on(device: torch.device) -> Iterator[object]:
    """A context for one call. Errors stick, so if that call raises, the context is not reused."""
    config = _config(device)
    idle = _idle.setdefault((device, config), [])
    with _current(device):
        capturing = device.type == "cuda" and torch.cuda.is_current_stream_capturing()
        try:
            context = idle.pop()
        except IndexError:
            if capturing:
                raise _native.Error("warm up on the stream before capturing it") from None
            context = _native.open_context(*config)
        if capturing:
            _in_graphs.add(context)
        yield context
        idle.append(context)


def checks_are_deferred() -> bool:
    return bool(_deferrals)


def _check(device: torch.device, idle: list[object], context: object) -> None:
    try:
        idle.remove(context)
    except ValueError:
        return  # another thread has it
    with _current(device):
        _native.synchronize(context)
    idle.append(context)


@contextmanager
def deferred_checks() -> Iterator[None]:
    """Inside this block, no CUDA call waits to learn whether its offsets and indices were good.

    Kernels skip what is bad, and the end of the block waits for them and raises the error. Like
    PyTorch's own settings, it holds for all threads.
    """
    _deferrals.append(None)
    try:
        yield
    finally:
        _deferrals.pop()
        with ExitStack() as checks:  # which runs them all, even if one raises
            for (device, _), idle in list(_idle.items()) if not _deferrals else []:
                for context in idle.copy():
                    checks.callback(_check, device, idle, context)
