"""KDA and the gated delta rule, with flash-linear-attention's arguments."""

import warnings
from typing import Any

from torch import Tensor

from ._apply import apply, widened
from ._delta_rule import Gate, Rule

# The originals take any keyword. These are the ones that callers pass and that change no result:
# flash-linear-attention's hints, and what transformers' models hand down to every layer.
IDLE_KEYWORDS = (
    "chunk_indices",
    "chunk_size",
    "cu_seqlens_cpu",
    "num_items_in_batch",
    "output_attentions",
    "output_hidden_states",
    "output_router_logits",
    "position_ids",
    "use_cache",
)


def _is_v_first(state_v_first: bool, keywords: dict[str, Any], cp_context: object = None) -> bool:
    """state_v_first, or its older name. Refuses the keywords that would otherwise be ignored."""
    if cp_context is not None:
        raise NotImplementedError("cp_context is not supported")
    if keywords.pop("head_first", False):
        raise NotImplementedError("head_first is not supported: inputs are [B, T, H, ...]")
    if "transpose_state_layout" in keywords:
        if state_v_first:
            raise ValueError("transpose_state_layout is state_v_first's older name; pass only one")
        warnings.warn("transpose_state_layout is now state_v_first", DeprecationWarning, 3)
        state_v_first = keywords.pop("transpose_state_layout")
    if unknown := [name for name in keywords if name not in IDLE_KEYWORDS]:
        raise TypeError(f"unexpected keyword argument '{unknown[0]}'")
    return bool(state_v_first)


def chunk_gated_delta_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    scale: float | None = None,
    initial_state: Tensor | None = None,
    output_final_state: bool = False,
    use_qk_l2norm_in_kernel: bool = False,
    use_beta_sigmoid_in_kernel: bool = False,
    allow_neg_eigval: bool = False,
    state_v_first: bool = False,
    cu_seqlens: Tensor | None = None,
    cu_seqlens_cpu: Tensor | None = None,
    chunk_indices: Tensor | None = None,
    cp_context: None = None,
    *,
    use_gate_in_kernel: bool = False,
    A_log: Tensor | None = None,
    dt_bias: Tensor | None = None,
    **keywords: Any,
) -> tuple[Tensor, Tensor | None]:
    """Returns o [B, T, HV, V], and the final state [N, HV, K, V] or None.

    q and k are [B, T, H, K], v [B, T, HV, V], and beta and the log of the decay, g, [B, T, HV].
    With cu_seqlens [N + 1], B is 1; without, N is B. With state_v_first, states are [N, HV, V, K].

    With use_gate_in_kernel, the log of the decay is -exp(A_log) * softplus(g + dt_bias), for
    optional A_log and dt_bias [HV]. With use_beta_sigmoid_in_kernel, the step size is
    sigmoid(beta), or with allow_neg_eigval twice that.
    """
    v_first = _is_v_first(state_v_first, keywords, cp_context)
    steps = use_beta_sigmoid_in_kernel, allow_neg_eigval
    rule = Rule("gated_delta_rule", scale, use_qk_l2norm_in_kernel, *steps, v_first, cu_seqlens)
    gate = Gate(A_log, dt_bias) if use_gate_in_kernel else None
    return rule.fused([q, k, v, g, beta], gate, initial_state, output_final_state)


def chunk_kda(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    scale: float | None = None,
    initial_state: Tensor | None = None,
    output_final_state: bool = False,
    use_qk_l2norm_in_kernel: bool = False,
    use_gate_in_kernel: bool = False,
    use_beta_sigmoid_in_kernel: bool = False,
    allow_neg_eigval: bool = False,
    safe_gate: bool = False,
    lower_bound: float | None = None,
    disable_recompute: bool = False,
    return_intermediate_states: bool = False,
    state_v_first: bool = False,
    cu_seqlens: Tensor | None = None,
    cu_seqlens_cpu: Tensor | None = None,
    cp_context: None = None,
    *,
    A_log: Tensor | None = None,
    dt_bias: Tensor | None = None,
    chunk_size: int = 64,
    **keywords: Any,
) -> tuple[Any, ...]:
    """As chunk_gated_delta_rule, with a gate for each channel: g [B, T, HV, K], dt_bias [HV * K].

    With use_gate_in_kernel and a lower_bound, the log of the decay is
    lower_bound * sigmoid(exp(A_log) * (g + dt_bias)). return_intermediate_states adds a third
    result, [B, chunks, HV, K, V]: the state before every chunk_size tokens of each sequence. As in
    the original, such a call may need no gradients.
    """
    if use_gate_in_kernel and safe_gate and lower_bound is None:
        raise ValueError("chunk_kda: safe_gate needs a lower_bound")
    if chunk_size not in (32, 64):
        raise ValueError(f"chunk_kda: chunk_size is {chunk_size}, but must be 32 or 64")
    v_first = _is_v_first(state_v_first, keywords, cp_context)
    steps = use_beta_sigmoid_in_kernel, allow_neg_eigval
    rule = Rule("kda", scale, use_qk_l2norm_in_kernel, *steps, v_first, cu_seqlens)
    gate = Gate(A_log, dt_bias, lower_bound) if use_gate_in_kernel else None
    states_every = chunk_size if return_intermediate_states else None
    return rule.fused([q, k, v, g, beta], gate, initial_state, output_final_state, states_every)


def fused_recurrent_gated_delta_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor | None = None,
    gk: Tensor | None = None,
    gv: Tensor | None = None,
    beta: Tensor | None = None,
    scale: float | None = None,
    initial_state: Tensor | None = None,
    output_final_state: bool = False,
    use_qk_l2norm_in_kernel: bool = False,
    use_gate_in_kernel: bool = False,
    A_log: Tensor | None = None,
    dt_bias: Tensor | None = None,
    use_beta_sigmoid_in_kernel: bool = False,
    allow_neg_eigval: bool = False,
    state_v_first: bool = False,
    cu_seqlens: Tensor | None = None,
    **keywords: Any,
) -> tuple[Tensor, Tensor | None]:
    """As chunk_gated_delta_rule. Without g nothing decays, and without beta it is 1.

    gk [B, T, HV, K] and gv [B, T, HV, V] are further logs of decays, for the state's rows and its
    columns, and beta may be [B, T, HV, V]. The last two run token by token, in plain PyTorch.
    """
    if use_gate_in_kernel and g is None:
        raise ValueError("fused_recurrent_gated_delta_rule: use_gate_in_kernel needs g")
    g = v.new_zeros(v.shape[:-1]) if g is None else g
    beta = v.new_ones(v.shape[:-1]) if beta is None else beta
    name = "gated_delta_rule" if gk is None else "kda"
    v_first = _is_v_first(state_v_first, keywords)
    steps = use_beta_sigmoid_in_kernel, allow_neg_eigval
    rule = Rule(name, scale, use_qk_l2norm_in_kernel, *steps, v_first, cu_seqlens)
    gate = Gate(A_log, dt_bias) if use_gate_in_kernel else None
    is_fused = gv is None and beta.dim() < v.dim()
    if gate is not None and not (is_fused and gk is None):
        g, gate = gate.log_decay(g), None
    g = g if gk is None else widened(g)[..., None] + gk
    if is_fused:
        return rule.of_any_types([q, k, v, g, beta], gate, initial_state, output_final_state)
    gv = v.new_zeros(v.shape[:-1]) if gv is None else gv
    gates = [x if x.dim() == v.dim() else x[..., None] for x in (g, gv, beta)]
    return rule.token_by_token([q, k, v, *gates], initial_state, output_final_state)


def fused_recurrent_kda(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    A_log: Tensor | None = None,
    dt_bias: Tensor | None = None,
    scale: float | None = None,
    initial_state: Tensor | None = None,
    output_final_state: bool = False,
    use_qk_l2norm_in_kernel: bool = False,
    use_gate_in_kernel: bool = False,
    use_beta_sigmoid_in_kernel: bool = False,
    allow_neg_eigval: bool = False,
    lower_bound: float | None = None,
    state_v_first: bool = False,
    cu_seqlens: Tensor | None = None,
    **keywords: Any,
) -> tuple[Tensor, Tensor | None]:
    """As chunk_kda, but q, k and v may differ in type."""
    v_first = _is_v_first(state_v_first, keywords)
    steps = use_beta_sigmoid_in_kernel, allow_neg_eigval
    rule = Rule("kda", scale, use_qk_l2norm_in_kernel, *steps, v_first, cu_seqlens)
    gate = Gate(A_log, dt_bias, lower_bound) if use_gate_in_kernel else None
    return rule.of_any_types([q, k, v, g, beta], gate, initial_state, output_final_state)


def kda_bwd_dqkwg(
    q: Tensor,
    k: Tensor,
    w: Tensor,
    v: Tensor,
    h: Tensor,
    g: Tensor,
    do: Tensor,
    dh: Tensor,
    dv: Tensor,
    scale: float | None = None,
    cu_seqlens: Tensor | None = None,
    chunk_size: int = 64,
    chunk_indices: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """One stage of KDA's backward pass: the parts of dq, dk, dw and dg that flow through states.

    q, k, w and g are [B, T, H, K]; v, do and dv [B, T, H, V]; h and dh [B, chunks, H, K, V]. g is
    the natural log of the decay, summed within each chunk. No gradient flows through the results.
    """
    if scale == 0:
        raise ValueError("kda_bwd_dqkwg: scale is 0; for 1 / sqrt(K), leave it out")
    outputs = apply(
        "kda_bwd_dqkwg",
        q=q,
        k=k,
        w=w,
        v=v,
        h=h,
        g=g,
        do=do,
        dh=dh,
        dv=dv,
        scale=scale,
        cu_seqlens=cu_seqlens,
        chunk_size=chunk_size,
    )
    return outputs["dq"], outputs["dk"], outputs["dw"], outputs["dg"]
