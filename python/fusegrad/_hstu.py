"""HSTU, with the arguments of Meta's generative-recommenders.

Its choices of kernel, `kernel` and `enable_tma`, change nothing here.
"""

from collections.abc import Callable
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from ._apply import apply, widened
from ._hstu_masks import Mask, attend_with_dropout

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "none": lambda u: u,
    "silu": F.silu,
    "sigmoid": torch.sigmoid,
}


def _fused_attention(
    mask: Mask, alpha: float, q: Tensor, k: Tensor, v: Tensor, sort_by_length: bool
) -> Tensor:
    """The op has one window for all rows, so rows without a window come from a second call."""
    arguments = mask.arguments() | {"q": q, "k": k, "v": v, "attn_alpha": alpha}
    out = apply("hstu_attention", seed=None, sort_by_length=sort_by_length, **arguments)["out"]
    if mask.max_attn_len == 0 or mask.min_full_attn_seq_len <= 0:
        return out
    whole = _fused_attention(replace(mask, max_attn_len=0), alpha, q, k, v, sort_by_length)
    return torch.where(mask.windowless_rows(len(q))[:, None, None], whole, out)


def hstu_mha(
    max_seq_len: int,
    alpha: float,
    q: Tensor,
    k: Tensor,
    v: Tensor,
    seq_offsets: Tensor,
    causal: bool = True,
    dropout_pr: float = 0.0,
    training: bool = True,
    num_targets: Tensor | None = None,
    attn_scale: Tensor | None = None,
    max_attn_len: int = 0,
    contextual_seq_len: int = 0,
    min_full_attn_seq_len: int = 0,
    sort_by_length: bool = False,
    kernel: object = None,
    enable_tma: bool = False,
) -> Tensor:
    """Attention over sequences laid end to end: q, k [T, H, A] and v [T, H, V] -> [T, H, V].

    attn_scale, a scalar or [T], multiplies each row's weights in place of 1 / max_seq_len. The
    targets, and the min_full_attn_seq_len tokens before them, see beyond max_attn_len.
    """
    rules = causal, max_attn_len, contextual_seq_len, min_full_attn_seq_len
    mask = Mask(max_seq_len, seq_offsets, num_targets, *rules)
    if training and dropout_pr != 0:
        out = attend_with_dropout(mask, alpha, q, k, v, dropout_pr)
    else:
        out = _fused_attention(mask, alpha, q, k, v, sort_by_length)
    if attn_scale is None:
        return out
    scale = attn_scale.to(torch.promote_types(out.dtype, torch.float32)).reshape(-1, 1, 1)
    return (out * (max_seq_len * scale)).to(out.dtype)


def delta_hstu_mha(
    max_seq_len: int,
    alpha: float,
    delta_q: Tensor,
    k: Tensor,
    v: Tensor,
    seq_offsets: Tensor,
    num_targets: Tensor | None = None,
    max_attn_len: int = 0,
    contextual_seq_len: int = 0,
    kernel: object = None,
    enable_tma: bool = False,
) -> Tensor:
    """hstu_mha for each sequence's last Q tokens, from delta_q [B Q, H, A].

    A call that needs gradients runs all of hstu_mha, with zeros for the other queries.
    """
    batch = len(seq_offsets) - 1
    if batch < 1 or len(delta_q) % batch:
        raise ValueError(f"delta_hstu_mha: {batch} sequences cannot share {len(delta_q)} queries")
    mask = Mask(max_seq_len, seq_offsets, num_targets, True, max_attn_len, contextual_seq_len)
    if not (torch.is_grad_enabled() and any(x.requires_grad for x in (delta_q, k, v))):
        arguments = mask.arguments() | {"q": delta_q, "k": k, "v": v, "attn_alpha": alpha}
        return apply("hstu_cached_attention", seed=None, **arguments)["out"]
    newest = len(delta_q) // batch
    mask.check(len(k), newest)
    rows = (seq_offsets[1:, None] + torch.arange(-newest, 0, device=k.device)).flatten()
    q = delta_q.new_zeros(k.shape).index_copy(0, rows, delta_q)
    return _fused_attention(mask, alpha, q, k, v, False)[rows]


def hstu_compute_uqvk(
    x: Tensor,
    norm_weight: Tensor | None,
    norm_bias: Tensor | None,
    norm_eps: float,
    num_heads: int,
    attn_dim: int,
    hidden_dim: int,
    uvqk_weight: Tensor,
    uvqk_bias: Tensor | None,
    kernel: object = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """LayerNorm of x [T, D] and the projection, in plain PyTorch. uvqk_bias may have T rows.

    Returns SiLU(u) [T, HV], q and k [T, H, A], and v [T, H, V].
    """
    x = F.layer_norm(x, x.shape[-1:], norm_weight, norm_bias, norm_eps)
    uvqk = x @ uvqk_weight if uvqk_bias is None else torch.addmm(uvqk_bias, x, uvqk_weight)
    u, v, q, k = uvqk.split([num_heads * hidden_dim] * 2 + [num_heads * attn_dim] * 2, 1)
    q, k, v = (part.unflatten(1, (num_heads, -1)) for part in (q, k, v))
    return F.silu(u), q, k, v


def hstu_preprocess_and_attention(
    x: Tensor,
    norm_weight: Tensor | None,
    norm_bias: Tensor | None,
    norm_eps: float,
    num_heads: int,
    attn_dim: int,
    hidden_dim: int,
    uvqk_weight: Tensor,
    uvqk_bias: Tensor | None,
    max_seq_len: int,
    seq_offsets: Tensor,
    attn_alpha: float,
    causal: bool = True,
    num_targets: Tensor | None = None,
    max_attn_len: int = 0,
    contextual_seq_len: int = 0,
    recompute_uvqk_in_backward: bool = False,
    recompute_normed_x_in_backward: bool = False,
    sort_by_length: bool = False,
    prefill: bool = False,
    kernel: object = None,
    enable_tma: bool | None = None,
) -> tuple[Tensor, Tensor, Tensor | None, Tensor | None]:
    """A block's first half: LayerNorm of x [T, D], uvqk_weight [D, 2H(V + A)], and attention.

    Returns SiLU(u) and attention's output, both [T, HV], and with prefill, k and v. That, or a
    uvqk_bias with a row for each token, takes hstu_compute_uqvk and then hstu_mha.
    """
    if prefill or (uvqk_bias is not None and uvqk_bias.dim() == 2):
        sizes = num_heads, attn_dim, hidden_dim
        u, q, k, v = hstu_compute_uqvk(
            x, norm_weight, norm_bias, norm_eps, *sizes, uvqk_weight, uvqk_bias
        )
        mask = Mask(max_seq_len, seq_offsets, num_targets, causal, max_attn_len, contextual_seq_len)
        out = _fused_attention(mask, attn_alpha, q, k, v, sort_by_length).flatten(1)
        return (u, out, k, v) if prefill else (u, out, None, None)
    outputs = apply(
        "hstu_preprocess_attention",
        x=x,
        norm_weight=norm_weight,
        norm_bias=norm_bias,
        uvqk_weight=uvqk_weight,
        uvqk_bias=uvqk_bias,
        seq_offsets=seq_offsets,
        num_targets=num_targets,
        norm_eps=norm_eps,
        num_heads=num_heads,
        attn_dim=attn_dim,
        hidden_dim=hidden_dim,
        max_seq_len=max_seq_len,
        attn_alpha=attn_alpha,
        causal=causal,
        max_attn_len=max_attn_len,
        contextual_seq_len=contextual_seq_len,
        recompute_uvqk=recompute_uvqk_in_backward,
        recompute_normed_x=recompute_normed_x_in_backward,
        sort_by_length=sort_by_length,
    )
    return outputs["silu_u"], outputs["out"].flatten(1), None, None


def hstu_compute_output(
    attn: Tensor,
    u: Tensor,
    x: Tensor,
    norm_weight: Tensor | None,
    norm_bias: Tensor | None,
    norm_eps: float,
    output_weight: Tensor,
    num_heads: int,
    linear_dim: int,
    dropout_ratio: float = 0.0,
    training: bool = True,
    concat_u: bool = False,
    concat_x: bool = False,
    group_norm: bool = False,
    recompute_y_in_backward: bool = False,
    *,
    mul_u_activation_type: str = "none",
    kernel: object = None,
) -> Tensor:
    """The second half: x [T, D] + dropout([u, attn, act(u) * LayerNorm(attn)]) output_weight.

    u is there with concat_u, and attn with concat_x; output_weight has HV rows for each part.
    group_norm normalises each head alone, with norm_weight and norm_bias [H]. As in the original,
    it has no activation, and takes both parts or neither. recompute_y_in_backward changes nothing.
    """
    if mul_u_activation_type not in ACTIVATIONS:
        raise ValueError(
            f"mul_u_activation_type is {mul_u_activation_type!r}, not in {[*ACTIVATIONS]}"
        )
    if group_norm:
        concat_u = concat_x = concat_u and concat_x
    is_fused = not (concat_u or concat_x or group_norm)
    if not is_fused:  # so that, as in the op, only the GEMM's operand is rounded
        attn, u = widened(attn), widened(u)
    gate = u if group_norm else ACTIVATIONS[mul_u_activation_type](u)
    parts = ([u] if concat_u else []) + ([attn] if concat_x else [])
    heads, rate = attn.unflatten(-1, (num_heads, linear_dim)), dropout_ratio if training else 0.0
    if len(output_weight) != (rows := (len(parts) + 1) * attn.shape[-1]):
        raise ValueError(f"output_weight has {len(output_weight)} rows, but needs {rows}")
    if not is_fused:
        weights = [None if w is None else widened(w) for w in (norm_weight, norm_bias)]
        if group_norm:
            normed = F.group_norm(heads, num_heads, *weights, norm_eps).flatten(1)
        else:
            normed = F.layer_norm(attn, attn.shape[-1:], *weights, norm_eps)
        operand = F.dropout(torch.cat([*parts, gate * normed], 1), rate)
        return torch.addmm(x, operand.to(x.dtype), output_weight)
    return apply(
        "hstu_output",
        seed=torch.randint(2**52, (), device=x.device) if rate else None,
        attention=heads,
        silu_u=gate,
        x=x,
        weight=output_weight.T,
        norm_weight=norm_weight,
        norm_bias=norm_bias,
        norm_eps=norm_eps,
        dropout=rate,
    )["y"]
