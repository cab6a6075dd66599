from collections.abc import Callable
from typing import Any, TypeAlias

VERSION: str
MAX_INPUTS: int
MAX_OUTPUTS: int
MAX_KEPT: int
MEMO_BYTES: int

class Error(RuntimeError):
    """The library refused a call, or could not finish it."""

# owner, address, dtype, shape, run, stride (as for fg_adopt), and whether it needs a gradient
Array: TypeAlias = tuple[object, int, int, tuple[int, ...], int, int, bool]

# owner, dtype, shape. The owner is an Array's, or else came from `allocate` and holds it densely.
Result: TypeAlias = tuple[Any, int, tuple[int, ...]]

# name, shape, role, optional, saved, when (as in fg_port)
Port: TypeAlias = tuple[str, str, int, int, int, tuple[int, str | None]]

def descriptors() -> list[tuple[str, list[Port], list[Port], list[tuple[str, float]], int]]:
    """Each op's name, inputs, outputs, options with their defaults, and whether it has backward."""

def open_context(
    device: str, stream: int, threads: int, deterministic: bool, tf32: bool, /
) -> object:
    """A context, for one call at a time. A call that raises leaves it fit for the next."""

def set_stream(context: object, stream: int, /) -> None:
    """Moves a CUDA context to this stream."""

def forward(
    context: object,
    allocate: Callable[[int], object],
    op: str,
    inputs: list[Array | None],
    options: list[float],
    seed: int,
    wait: bool,
    /,
) -> tuple[list[Result | None], bytes, list[Result | None]]:
    """The outputs, then fg_suspend's memo and kept matrices, if an input needs a gradient.

    `seed` is the address of a word on the device, or 0, which forbids random draws.
    With `wait`, a call that has integers waits for its kernels' verdict on them.
    """

def backward(
    context: object,
    allocate: Callable[[int], object],
    memo: bytes,
    saved: list[Array | None],
    cotangents: list[Array | None],
    seed: int,
    /,
) -> list[Result | None]:
    """The inputs' gradients."""

def synchronize(context: object, /) -> None:
    """Waits for the context's stream, and raises if a kernel met a bad integer."""

# The rest runs the command's code without the GIL. `host` is a _host.Host, and `words` are its
# arguments. Each gives the exit status, and after a failure None in place of its result.

# item, score, and from a ranking model its labels' probabilities
Pick: TypeAlias = tuple[Any, ...]

# each list with `popular` and `why_empty` (as in fg_pick), float32 vectors, the users whom either
# are for, the type of those ids, and a note on the histories
Answer: TypeAlias = tuple[
    list[tuple[list[Pick], bool, str | None]], bytearray, list[str], str | None, str | None
]

def run(host: object, words: tuple[bytes, ...], embedded: bool, /) -> int:
    """The whole program. If `embedded`, it leaves the output and the signals to Python."""

def load(
    host: object, words: tuple[bytes, ...], /
) -> tuple[int, tuple[object, str | None, list[str], bool]]:
    """A model, the type of its items' ids, its labels, and whether its run has finished."""

def item_ids(model: object, /) -> list[str]: ...
def ask(
    host: object, words: tuple[bytes, ...], model: object, request: str, /
) -> tuple[int, Answer]:
    """Does as "recommend", "similar" or "export", for one call at a time.

    The other words are a log, its reading flags and --user. The request is as for `serve`.
    """
