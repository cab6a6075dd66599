"""The originals' options and modules, which the package composes around the ops."""

import pytest
import torch

import fusegrad
import reference
from cases import (
    CASES,
    assert_agree,
    attention,
    delta,
    function_of,
    integers,
    leaves,
    needs_gpu,
    normal,
    output,
    outputs_and_gradients,
    placed,
    preprocess,
    uniform,
)


def without(arguments, *names):
    return {name: x for name, x in arguments.items() if name not in names}


def layer(*gate, **more):
    """As flash-linear-attention's layers call: all is raw, and states are [N, HV, V, K]."""
    flags = "qk_l2norm", "gate", "beta_sigmoid"
    raw = dict(g=normal(2, 5, 2, *gate), A_log=normal(2), dt_bias=normal(2, *gate).flatten())
    state = dict(initial_state=normal(2, 2, 2, 3), output_final_state=True, state_v_first=True)
    return delta(2, 5) | raw | state | {f"use_{flag}_in_kernel": True for flag in flags} | more


MASKS = dict(num_targets=integers(2, 0, 1), max_attn_len=1, contextual_seq_len=2)
PACKED = dict(cu_seqlens=integers(0, 7, 7, 9), output_final_state=True)
BOTH = dict(concat_u=True, concat_x=True)
RECURRENT = "fused_recurrent_gated_delta_rule"

# fmt: off
OPTIONS = {
    "chunk_gated_delta_rule/layer": layer(allow_neg_eigval=True),
    "chunk_kda/layer": layer(3),
    "chunk_kda/bounded": layer(3, lower_bound=-2.0),
    "fused_recurrent_kda": layer(3, lower_bound=-2.0),
    f"{RECURRENT}/layer": layer(),
    f"{RECURRENT}/bare": without(delta(2, 3), "g", "beta"),
    f"{RECURRENT}/gk": delta(2, 3, gk=-uniform(2, 3, 2, 3)),
    f"{RECURRENT}/gv": layer(gv=-uniform(2, 5, 2, 2)),
    f"{RECURRENT}/beta_by_channel": delta(1, 9, **PACKED, scale=0.7, beta=uniform(1, 9, 2, 2)),
    "hstu_mha/scalar_scale": attention(attn_scale=uniform()),
    "hstu_mha/row_scales": attention(attn_scale=uniform(11)),
    "hstu_mha/min_full": attention(**MASKS, min_full_attn_seq_len=1),
    "hstu_mha/min_full_both_ways": attention(max_attn_len=1, min_full_attn_seq_len=3, causal=False),
    "delta_hstu_mha": without(attention(**MASKS), "q") | dict(
        delta_q=normal(9, 2, 3), seq_offsets=integers(0, 5, 8, 11)),
    "hstu_compute_uqvk": without(preprocess(), "max_seq_len", "attn_alpha", "seq_offsets"),
    "hstu_preprocess_and_attention/prefill": preprocess(prefill=True, max_attn_len=2),
    "hstu_preprocess_and_attention/row_biases": preprocess(uvqk_bias=normal(9, 20)),
    "hstu_compute_output/concat_u": output(2, concat_u=True, mul_u_activation_type="sigmoid"),
    "hstu_compute_output/concat_x": output(2, concat_x=True),
    "hstu_compute_output/both": output(3, **BOTH, mul_u_activation_type="silu"),
    "hstu_compute_output/group_norm": output(3, 2, **BOTH, group_norm=True),
    "hstu_compute_output/group_norm_alone": output(1, 2, concat_u=True, group_norm=True),
}
# fmt: on


@pytest.mark.parametrize("case", OPTIONS)
@pytest.mark.parametrize(
    ("device", "dtype", "tolerance"),
    [
        ("cpu", torch.float64, 1e-10),
        ("cpu", torch.float16, 5e-3),
        pytest.param("cuda", torch.float32, 1e-4, marks=needs_gpu),
        pytest.param("cuda", torch.float16, 5e-3, marks=needs_gpu),
    ],
)
def test_values(case, device, dtype, tolerance):
    ours = leaves(placed(OPTIONS[case], device), lambda x: x.to(dtype))
    theirs = leaves(OPTIONS[case], lambda x: x.to(dtype).double())
    got = outputs_and_gradients(function_of(fusegrad, case), ours)
    assert (got[0].dtype, got[0].device.type) == (dtype, device)
    assert_agree(got, outputs_and_gradients(function_of(reference, case), theirs), tolerance)


@pytest.mark.parametrize(
    "case",
    ["chunk_kda/bounded", "hstu_mha/min_full", "delta_hstu_mha", "hstu_compute_output/both"],
)
def test_one_graph(case):
    compiled = torch.compile(function_of(fusegrad, case), fullgraph=True, backend="eager")
    got = outputs_and_gradients(compiled, leaves(OPTIONS[case]))
    assert_agree(got, outputs_and_gradients(function_of(reference, case), leaves(OPTIONS[case])))


@pytest.mark.parametrize("mask", [MASKS | {"min_full_attn_seq_len": 1}, {"causal": False}])
def test_attention_dropout_drops_whole_weights(mask):
    """With v an identity, the output is the weights. The last row is spare."""
    arguments = attention(**mask) | {"v": torch.eye(11).double()[:, None].expand(11, 2, 11)}
    weights = reference.hstu_mha(**arguments)
    spare = {name: torch.cat([arguments[name], arguments[name][:1]]) for name in "qkv"}
    torch.manual_seed(0)
    out, last = fusegrad.hstu_mha(**arguments | spare, dropout_pr=0.25).split(11)
    kept = out != 0
    assert_agree([out[kept]], [weights[kept] / 0.75])
    assert 0.6 < kept.sum() / weights.count_nonzero() < 0.9
    assert not last.any()
    assert_agree([fusegrad.hstu_mha(**arguments, dropout_pr=1e-12)], [weights])
    assert_agree([fusegrad.hstu_mha(**arguments, dropout_pr=0.25, training=False)], [weights])


@pytest.mark.parametrize("group_norm", [False, True])
def test_output_dropout_covers_every_part(group_norm):
    arguments = output(3, 2 if group_norm else 6, **BOTH, group_norm=group_norm)
    arguments |= {"x": torch.zeros(7, 18).double(), "output_weight": torch.eye(18).double()}
    torch.manual_seed(0)
    y = fusegrad.hstu_compute_output(**arguments | {"training": True})
    assert_agree([y[y != 0]], [2 * reference.hstu_compute_output(**arguments)[y != 0]])
    assert all(8 < part.count_nonzero() < 34 for part in y.chunk(3, 1))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
@pytest.mark.parametrize(
    "arguments",
    [layer(3), delta(2, 70, 3, chunk_size=32), delta(1, 140, 3, cu_seqlens=integers(0, 7, 7, 140))],
)
def test_intermediate_states(arguments, device):
    arguments = arguments | {"return_intermediate_states": True, "output_final_state": True}
    ours = leaves(placed(arguments, device), lambda x: x.float())
    with torch.inference_mode():
        assert_agree(fusegrad.chunk_kda(**ours), reference.chunk_kda(**arguments), 1e-4)
        if "cu_seqlens" not in ours:
            meta = fusegrad.chunk_kda(**placed(ours, "meta"))
            assert [x.shape for x in meta] == [x.shape for x in fusegrad.chunk_kda(**ours)]
    with pytest.raises(fusegrad.Error, match="no gradient flows through intermediate states"):
        fusegrad.chunk_kda(**ours)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_new_rows_without_gradients_read_the_cache(device):
    arguments = OPTIONS["delta_hstu_mha"]
    ours = leaves(placed(arguments, device), lambda x: x.float())
    with torch.no_grad(), torch.profiler.profile() as profile:
        got = fusegrad.delta_hstu_mha(**ours)
    assert_agree([got], [reference.delta_hstu_mha(**arguments)], 1e-4)
    assert "fusegrad::hstu_cached_attention_forward" in [event.name for event in profile.events()]


@pytest.mark.parametrize("name", [RECURRENT, "fused_recurrent_kda"])
def test_the_recurrent_functions_take_values_of_a_narrower_type(name):
    arguments = OPTIONS.get(name) or OPTIONS[f"{name}/layer"]
    ours = leaves(arguments, lambda x: x.float())
    ours["v"] = ours["v"].half()
    o, state = getattr(fusegrad, name)(**ours)
    assert (o.dtype, state.dtype) == (torch.float16, torch.float32)
    assert_agree([o, state], getattr(reference, name)(**arguments), 2e-3)


def test_hints_and_the_older_name_of_state_v_first():
    arguments = OPTIONS["chunk_gated_delta_rule/layer"]
    hints = dict(chunk_size=32, use_cache=True, head_first=False, transpose_state_layout=True)
    with pytest.warns(DeprecationWarning, match="state_v_first"):
        got = fusegrad.chunk_gated_delta_rule(**without(arguments, "state_v_first"), **hints)
    assert_agree(got, reference.chunk_gated_delta_rule(**arguments))


@pytest.mark.parametrize(
    ("case", "change", "error", "message"),
    [
        ("chunk_kda", {"cp_context": object()}, NotImplementedError, "cp_context"),
        ("chunk_kda", {"head_first": True}, NotImplementedError, "head_first"),
        ("chunk_kda", {"allow_neg_eigval": True}, ValueError, "allow_neg_eigval needs"),
        ("chunk_kda", {"chunk_size": 16}, ValueError, "must be 32 or 64"),
        ("chunk_kda/layer", {"lower_bound": 0}, ValueError, "must be below 0"),
        ("chunk_kda/layer", {"safe_gate": True}, ValueError, "safe_gate needs"),
        ("chunk_kda/layer", {"transpose_state_layout": False}, ValueError, "pass only one"),
        ("chunk_gated_delta_rule", {"lower_bound": -5}, TypeError, "lower_bound"),
        ("fused_recurrent_kda", {"ssm_state_indices": integers(1)}, TypeError, "ssm_state_ind"),
        (f"{RECURRENT}/layer", {"g": None}, ValueError, "needs g"),
        (f"{RECURRENT}/gv", {"state_v_first": False}, ValueError, "initial_state does not fit"),
        (f"{RECURRENT}/beta_by_channel", {"cu_seqlens": integers(0, 10)}, ValueError, "cu_seqlens"),
        ("delta_hstu_mha", {"delta_q": normal(8, 2, 3)}, ValueError, "cannot share 8 queries"),
        ("delta_hstu_mha", {"delta_q": normal(12, 2, 3)}, fusegrad.Error, "has 4 rows for each"),
        ("delta_hstu_mha", {"seq_offsets": integers(0, 5, 9, 11)}, fusegrad.Error, "with room for"),
        ("hstu_mha", {"dropout_pr": 0.1, "max_seq_len": 6}, fusegrad.Error, "by 0 to 6"),
        ("hstu_compute_output", {"concat_u": True}, ValueError, "6 rows, but needs 12"),
        ("hstu_compute_output", {"mul_u_activation_type": "gelu"}, ValueError, "'gelu'"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(case, change, error, message):
    with pytest.raises(error, match=message):
        function_of(fusegrad, case)(**(CASES | OPTIONS)[case] | change)


def test_kda_bwd_dqkwg():
    """In one chunk, its results are the gradients of o and of the next state through h."""
    q, k, w, g = (normal(1, 4, 1, 3).requires_grad_() for _ in range(4))
    (v, do, dv), (h, dh) = normal(3, 1, 4, 1, 2), normal(2, 1, 1, 1, 3, 2)
    total, state = g.cumsum(1), h[0, 0, 0]
    o = 0.7 * (q * total.exp()) @ state
    decayed = (k * (total[:, -1] - total).exp())[0, :, 0]
    leaving = total[0, -1].exp().T * state + decayed.T @ v[0, :, 0]
    loss = (o * do).sum() + (leaving * dh).sum() - (w @ state * dv).sum()
    got = fusegrad.kda_bwd_dqkwg(q, k, w, v, h, total, do, dh, dv, 0.7)
    assert_agree(got, torch.autograd.grad(loss, [q, k, w, g]))


@pytest.mark.parametrize("packed", [True, False])
def test_the_swiglu_module_loads_xformers_state(packed):
    arguments = CASES["swiglu"] | {"b2": normal(7)}
    x, w1, b1, w2, b2, w3, b3 = arguments.values()
    halves = {"w1.weight": w1, "w1.bias": b1, "w2.weight": w2, "w2.bias": b2}
    whole = {"w12.weight": torch.cat([w1, w2]), "w12.bias": torch.cat([b1, b2])}
    module = fusegrad.SwiGLU(5, 7, 4, _pack_weights=packed).double()
    module.load_state_dict((whole if packed else halves) | {"w3.weight": w3, "w3.bias": b3})
    assert_agree([module(x)], [reference.swiglu(**arguments)])


def test_the_lite_mla_module_loads_sanas_state():
    arguments = CASES["lite_mla"]
    names = "qkv.weight", "proj.weight", "proj.bias"
    module = fusegrad.LiteMLA(6, 2, eps=0.1).double()
    module.load_state_dict({name: arguments[name.replace(".", "_")] for name in names})
    assert_agree([module(arguments["x"], HW=(1, 5))], [reference.lite_mla(**arguments)])
    with pytest.raises(NotImplementedError, match="mask"):
        module(arguments["x"], mask=torch.ones(2, 5))
    with pytest.raises(ValueError, match="num_heads is 6"):
        fusegrad.LiteMLA(6, 6)
