#!/usr/bin/env python3
"""Time forward plus backward in f32 on the CPU: `fusegrad bench`, and plain PyTorch beside it.

PyTorch gets the shapes that the program reports, with jagged batches padded to their longest
sequence, and takes its gradients by autograd.
"""

import argparse
import json
import statistics
import subprocess
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor

Words = dict[str, str]
Problem = tuple[Callable[..., Tensor], list[Tensor]]  # a function, and its inputs


def swiglu(x: Tensor, w12: Tensor, w3: Tensor, *biases: Tensor) -> Tensor:
    a, b = F.linear(x, w12, *biases[:1]).chunk(2, dim=-1)
    return F.linear(F.silu(a) * b, w3, *biases[1:])


def lite_mla(heads: int, x: Tensor, qkv: Tensor, proj: Tensor, bias: Tensor) -> Tensor:
    q, k, v = F.linear(x, qkv).unflatten(-1, (3, heads, -1)).permute(2, 0, 3, 1, 4)
    sums = q.relu() @ (k.relu().mT @ F.pad(v, (0, 1), value=1.0))
    out = sums[..., :-1] / (sums[..., -1:] + 1e-15)
    return F.linear(out.transpose(1, 2).flatten(2), proj, bias)


def hstu_attention(alpha: float, max_seq_len: int, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Inputs are [B, H, N, d]. Padding comes last, so the causal mask hides it too."""
    return F.silu((alpha * q) @ k.mT).tril() @ (v / max_seq_len)


def decayed_products(q: Tensor, k: Tensor, g: Tensor) -> tuple[Tensor, Tensor]:
    """The lower triangles of q k^T and k k^T in each chunk, with the decay between the tokens."""
    if g.shape[-1] == 1:
        decay = (g - g.mT).tril().exp().tril()
        return q @ k.mT * decay, k @ k.mT * decay
    # The cheapest form for a gate per channel. It overflows on steep gates; these are gentle.
    fade, keys = g.exp(), (k * (-g).exp()).mT
    return (q * fade @ keys).tril(), (k * fade @ keys).tril()


def delta_rule(q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor) -> Tensor:
    """Inputs are [B, H, chunks, 64, width]. g is 1 wide for the gated delta rule, K for KDA."""
    q, k = F.normalize(q, dim=-1) * q.shape[-1] ** -0.5, F.normalize(k, dim=-1)
    g = g.cumsum(-2)
    fade, last = g.exp(), g[..., -1:, :]
    scores, overlaps = decayed_products(q, k, g)
    identity = torch.eye(q.shape[-2])
    inverse = torch.linalg.solve_triangular(
        beta * overlaps, identity, upper=False, unitriangular=True
    )
    inverse = inverse * beta.mT
    parts = inverse @ (k * fade), inverse @ v, q * fade, k * (last - g).exp(), last.exp(), scores
    state = q.new_zeros(*q.shape[:2], k.shape[-1], v.shape[-1])
    outputs = []
    for w, u, reader, writer, kept, score in zip(*(p.unbind(2) for p in parts), strict=True):
        corrected = u - w @ state
        outputs.append(reader @ state + score @ corrected)
        state = state * kept.mT + writer.mT @ corrected
    return torch.stack(outputs, dim=2)


def weight(rows: int, columns: int) -> Tensor:
    return torch.randn(rows, columns).div(columns**0.5)


def batch_shape(words: Words, offsets: str = "") -> list[int]:
    if offsets not in words:
        return [int(size) for size in words["..."].split("x")]
    lengths = [end - start for start, end in pairwise(map(int, words[offsets].split(",")))]
    return [len(lengths), max(lengths)]


def swiglu_problem(words: Words) -> Problem:
    dim, hidden, out = (int(words[letter]) for letter in "DFO")
    biases = [torch.randn(2 * hidden), torch.randn(out)] if "b12" in words else []
    x = torch.randn(*batch_shape(words), dim)
    return swiglu, [x, weight(2 * hidden, dim), weight(out, hidden), *biases]


def lite_mla_problem(words: Words) -> Problem:
    dim = int(words["C"])
    x = torch.randn(*batch_shape(words), dim)
    inputs = [x, weight(3 * dim, dim), weight(dim, dim), torch.randn(dim)]
    return partial(lite_mla, int(words["num_heads"])), inputs


def hstu_problem(words: Words) -> Problem:
    batch, length = batch_shape(words, "seq_offsets")
    inputs = [torch.randn(batch, int(words["H"]), length, int(words[size])) for size in "AAV"]
    return partial(hstu_attention, float(words["attn_alpha"]), int(words["max_seq_len"])), inputs


def delta_problem(per_channel: bool, words: Words) -> Problem:
    batch, length = batch_shape(words, "cu_seqlens")
    keys, values = int(words["K"]), int(words["V"])
    q, k, v, g, beta = (
        torch.randn(batch, int(words["H"]), (length + 63) // 64, 64, width)
        for width in (keys, keys, values, keys if per_channel else 1, 1)
    )
    return delta_rule, [q, k, v, F.logsigmoid(g) / 16, beta.sigmoid()]


PROBLEMS: dict[str, Callable[[Words], Problem]] = {
    "swiglu": swiglu_problem,
    "lite_mla": lite_mla_problem,
    "hstu_attention": hstu_problem,
    "gated_delta_rule": partial(delta_problem, False),
    "kda": partial(delta_problem, True),
}


def median_ms(problem: Problem, repeats: int) -> float:
    function, inputs = problem
    cotangent = torch.randn_like(function(*inputs))
    leaves = [x.requires_grad_() for x in inputs]
    times = []
    for _ in range(2 + repeats):
        start = time.perf_counter()
        torch.autograd.grad(function(*leaves), leaves, cotangent)
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[2:])


def compare(program: str, op: str, threads: int, repeats: int) -> None:
    flags = ["--device=cpu", "--json", f"--threads={threads}", f"--repeats={repeats}"]
    done = subprocess.run([program, "bench", op, *flags], stdout=subprocess.PIPE, check=True)
    for case in map(json.loads, done.stdout.splitlines()):
        words = dict(word.partition("=")[::2] for word in case["example"].split())
        ours, theirs = case["total_ms"], median_ms(PROBLEMS[op](words), repeats)
        print(f"{case['case']:5} {op:17} {ours:11.1f} {theirs:10.1f} {theirs / ours:8.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the fusegrad program")
    parser.add_argument("--ops", nargs="+", choices=list(PROBLEMS), default=list(PROBLEMS))
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=9)
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    print(f"PyTorch {torch.__version__}, {args.threads} threads, median of {args.repeats}")
    print(f"{'case':5} {'op':17} {'fusegrad ms':>11} {'PyTorch ms':>10} {'speed-up':>8}")
    for op in args.ops:
        compare(args.program, op, args.threads, args.repeats)


if __name__ == "__main__":
    main()
