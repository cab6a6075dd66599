"""The fused ops in plain PyTorch, on padded batches. Their gradients come from autograd."""

import torch
import torch.nn.functional as F
from torch import Tensor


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
