"""Calling any op by name: its arguments are checked, and converted to types that it computes in."""

from typing import Any

import torch
from torch import Tensor

from . import _native
from ._descriptors import OPS, Op, Port, Role
from ._library import run
from ._memory import DTYPES
from ._passes import Call

NUMBERS = int, float, torch.SymInt, torch.SymFloat


def _inputs(op: Op, arguments: dict[str, Any]) -> list[Tensor | None]:
    """In the descriptor's order. All must be tensors that the library can read."""
    inputs = [arguments.get(port.name) for port in op.inputs]
    for port, x in zip(op.inputs, inputs, strict=True):
        if x is None:
            if not port.optional:
                raise _native.Error(f"{op.name}: {port.name} is missing")
        elif not isinstance(x, Tensor):
            raise TypeError(f"{op.name}: {port.name} is {type(x).__name__}, but must be a tensor")
        elif x.layout != torch.strided or x.is_nested or x.dtype not in DTYPES:
            raise _native.Error(
                f"{op.name}: {port.name} is not a dense tensor of floats or integers"
            )
    return inputs


def _option(value: Any, default: float) -> Any:
    """A compiler's symbolic number stays one."""
    if value is None:
        return default
    return value if isinstance(value, NUMBERS) else float(value)


def _has_kernels(dtype: torch.dtype, device: torch.device) -> bool:
    return device.type != "cpu" or dtype not in (torch.float16, torch.bfloat16)


def widened(x: Tensor) -> Tensor:
    return x.to(torch.promote_types(x.dtype, torch.float32))


def _autocast_dtype(device: torch.device) -> torch.dtype | None:
    """Under autocast, its type where there are kernels for that, and else f32."""
    if device.type not in ("cpu", "cuda") or not torch.is_autocast_enabled(device.type):
        return None
    dtype = torch.get_autocast_dtype(device.type)
    return dtype if _has_kernels(dtype, device) else torch.float32


def _converted(x: Tensor, port: Port, autocast: torch.dtype | None) -> Tensor:
    """Widens what the originals take in a narrow type. The library names other mismatches."""
    if not x.is_floating_point():
        return x.long() if port.role == Role.INDEX else x
    if x.dtype == torch.float64:
        return x
    dtype = autocast or x.dtype
    wide = port.role == Role.WIDE or (port.role == Role.MAYBE_WIDE and x.dtype != dtype)
    dtype = torch.float32 if wide or not _has_kernels(dtype, x.device) else dtype
    return x if x.dtype == dtype else x.to(dtype)


def _seed_on(device: torch.device, name: str, seed: int | Tensor | None) -> Tensor | None:
    if isinstance(seed, Tensor):
        return seed.to(device, copy=True)  # backward must find it unchanged
    if seed is not None and not 0 <= seed <= 2**52:
        raise ValueError(f"{name}: seed is {seed}, but must be from 0 to 2^52")
    return None if seed is None else torch.full((), seed, dtype=torch.int64, device=device)


def apply(
    name: str, /, *, seed: int | Tensor | None = None, **arguments: Tensor | float | None
) -> dict[str, Tensor]:
    """Runs any op, given its inputs and options by the names in its descriptor.

    None stands for an argument that is left out. `seed`, from 0 to 2^52, is needed by a call that
    draws random numbers; as a tensor on the GPU, it can differ between a graph's replays. Returns
    the outputs by name, without the optional ones that were not made.
    """
    if name not in OPS:
        raise ValueError(f"there is no op '{name}'; choose from {', '.join(OPS)}")
    op = OPS[name]
    known = [*(port.name for port in op.inputs), *op.options]
    if unknown := [key for key in arguments if key not in known]:
        raise TypeError(f"{name}: there is no input or option '{unknown[0]}'")
    ports = list(zip(op.inputs, _inputs(op, arguments), strict=True))
    leader = next(x for port, x in ports if x is not None and port.has_op_dtype)
    autocast = _autocast_dtype(leader.device)
    inputs = [None if x is None else _converted(x, port, autocast) for port, x in ports]
    options = [_option(arguments.get(key), default) for key, default in op.options.items()]
    outputs = run(Call(op, inputs, options, _seed_on(leader.device, name, seed)))
    was_widened = autocast is None and not _has_kernels(leader.dtype, leader.device)
    return {
        port.name: y.to(leader.dtype) if was_widened and port.has_op_dtype else y
        for port, y in zip(op.outputs_for(options), outputs, strict=True)
    }
