"""The shapes and dtypes of what the passes return, for meta tensors and for compilers."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from . import _native
from ._descriptors import Port, Role
from ._passes import MEMO_BYTES, Call

# By letter, "..." or an option's name; under "*", such inputs' broadcast shape. May be symbolic.
Sizes = dict[str, Any]


def _delta_states(sizes: Sizes) -> Sizes:
    """As many chunks as ops/delta/sizes.c makes room for."""
    size, tokens = int(sizes["chunk_size"]) or 64, sizes["..."][-1]
    if "E" not in sizes:
        return {"N": sizes["..."][0], "B": sizes["..."][0], "C": (tokens + size - 1) // size}
    sequences = sizes["E"] - 1
    return {"N": sequences, "B": 1, "C": torch.sym_min(tokens // size + sequences, tokens)}


def _hstu_halves(sizes: Sizes) -> Sizes:
    heads, hidden = sizes["num_heads"], sizes["hidden_dim"]
    return {"H": heads, "V": hidden, "U": heads * hidden}


def _reduced(sizes: Sizes) -> Sizes:
    shape = list(sizes["*"])
    shape[int(sizes["axis"])] = 1
    return {"*": shape}


def _permuted(sizes: Sizes) -> Sizes:
    return {"*": [sizes["*"][int(sizes[f"axis{i}"])] for i in range(len(sizes["*"]))]}


def _expanded(sizes: Sizes) -> Sizes:
    return {"*": [sizes[f"size{i}"] for i in range(int(sizes["rank"]))]}


# The sizes of outputs that no input need have. The library derives them in each op's own code.
DERIVED: dict[str, Callable[[Sizes], Sizes]] = {
    "concat": lambda sizes: {"W": sum(sizes.get(letter, 0) for letter in "ABCDEFGH")},
    "expand": _expanded,
    "gated_delta_rule": _delta_states,
    "hstu_preprocess_attention": _hstu_halves,
    "kda": _delta_states,
    "permute": _permuted,
    **dict.fromkeys(["sum_along", "mean_along", "max_along", "argmax_along"], _reduced),
}


def _match(call: Call, port: Port, x: Tensor, sizes: Sizes) -> None:
    """Learns sizes from an input. That they agree is for the library to check, when it runs."""
    pattern = port.shape_for(call.options)
    if pattern == "*":
        sizes["*"] = torch.broadcast_shapes(sizes.get("*", ()), x.shape)
        return
    letters = pattern.removeprefix("...").split()
    leading = x.dim() - len(letters)
    found = dict(zip(letters, x.shape[leading:], strict=False))
    if pattern.startswith("..."):
        found["..."] = x.shape[:leading]
    if leading < 0 or (leading > 0 and "..." not in found):
        raise _native.Error(
            f"{call.op.name}: {port.name} has {x.dim()} axes, but needs [{pattern}]"
        )
    for symbol, size in found.items():
        sizes.setdefault(symbol, size)


def _dtype(role: Role, op_dtype: torch.dtype) -> torch.dtype:
    if role == Role.INDEX:
        return torch.int64
    return torch.promote_types(op_dtype, torch.float32) if role == Role.WIDE else op_dtype


def _unknown_size(x: Tensor) -> Any:
    """What an op keeps depends on the implementation that it picks, which only a run shows."""
    shapes = getattr(getattr(x, "fake_mode", None), "shape_env", None)
    if shapes is None:
        return 0
    size = shapes.create_unbacked_symint()
    torch._check(size >= 0)
    return size


def forward(call: Call) -> list[Tensor]:
    op, device = call.op, call.device()
    given = [(port, x) for port, x in zip(op.inputs, call.inputs, strict=True) if x is not None]
    sizes: Sizes = dict(zip(op.options, call.options, strict=True))
    for port, x in given:
        _match(call, port, x, sizes)
    if op.name in DERIVED:
        sizes |= DERIVED[op.name](sizes)
    leader = next(x for port, x in given if port.has_op_dtype)
    results = []
    for port in op.outputs_for(call.options):
        shape: list[Any] = []
        for symbol in port.shape_for(call.options).split():
            shape += sizes[symbol] if symbol in ("...", "*") else [sizes[symbol]]
        results.append(leader.new_empty(shape, dtype=_dtype(port.role, leader.dtype)))
    if not call.needs:
        return results
    memo = leader.new_empty(MEMO_BYTES, dtype=torch.uint8, device="cpu")
    lengths = [_unknown_size(leader) for _ in range(_native.MAX_KEPT)]
    return [*results, memo, *(torch.empty(n, dtype=torch.uint8, device=device) for n in lengths)]


def backward(inputs: list[Tensor | None], *arguments: Any) -> list[Tensor]:
    needs = arguments[-1]
    return [x.new_empty(x.shape) for i, x in enumerate(inputs) if x is not None and needs >> i & 1]
