"""What the four delta rule functions share: a call of the op, or else the recurrence in PyTorch."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from ._apply import apply, widened


@dataclass
class Gate:
    """What turns a raw gate into the log of a decay."""

    a_log: Tensor | None
    dt_bias: Tensor | None
    lower_bound: float | None = None

    def arguments(self, g: Tensor) -> dict[str, Tensor | float | None]:
        if self.lower_bound is not None and self.lower_bound >= 0:  # the library takes 0 for none
            raise ValueError(f"lower_bound is {self.lower_bound}, but must be below 0")
        return {
            "use_gate": True,
            "a_log": None if self.a_log is None else self.a_log.flatten(),
            "dt_bias": None if self.dt_bias is None else self.dt_bias.reshape(g.shape[2:]),
            "lower_bound": self.lower_bound,
        }

    def log_decay(self, g: Tensor) -> Tensor:
        """In plain PyTorch, for one gate a head and no lower bound."""
        z = widened(g) if self.dt_bias is None else widened(g) + self.dt_bias.flatten()
        rate = 1 if self.a_log is None else widened(self.a_log).flatten().exp()
        return -rate * torch.nn.functional.softplus(z)


@dataclass
class Rule:
    """One call's options."""

    name: str  # of the op
    scale: float | None
    use_qk_l2norm: bool
    use_beta_sigmoid: bool
    allow_neg_eigval: bool
    state_v_first: bool
    cu_seqlens: Tensor | None

    def __post_init__(self) -> None:
        if self.scale == 0:  # which the library would take for the default
            raise ValueError(f"{self.name}: scale is 0; for 1 / sqrt(K), leave it out")
        if self.allow_neg_eigval and not self.use_beta_sigmoid:
            raise ValueError("allow_neg_eigval needs use_beta_sigmoid_in_kernel")

    def fused(
        self,
        tokens: list[Tensor],
        gate: Gate | None,
        initial_state: Tensor | None,
        output_final_state: bool,
        states_every: int | None = None,
    ) -> tuple[Any, ...]:
        """o, the final state, and any intermediate ones, for tokens q, k, v, g and beta."""
        q, k, v, *gates = tokens
        wide = torch.promote_types(q.dtype, torch.float32)
        g, beta = (x if x.dtype == q.dtype else x.to(wide) for x in gates)
        outputs = apply(
            self.name,
            seed=None,
            q=q,
            k=k,
            v=v,
            g=g,
            beta=beta,
            initial_state=initial_state,
            cu_seqlens=self.cu_seqlens,
            scale=self.scale,
            use_qk_l2norm=self.use_qk_l2norm,
            use_beta_sigmoid=self.use_beta_sigmoid,
            allow_neg_eigval=self.allow_neg_eigval,
            state_v_first=self.state_v_first,
            output_final_state=output_final_state,
            output_intermediate_states=states_every is not None,
            chunk_size=states_every,
            **({} if gate is None else gate.arguments(g)),
        )
        results = outputs["o"], outputs.get("final_state")
        if states_every is None:
            return results
        states = outputs["intermediate_states"]
        if self.cu_seqlens is not None:  # the op leaves room for any lengths
            chunks = (self.cu_seqlens.diff() + states_every - 1) // states_every
            states = states[:, : int(chunks.sum())]
        return *results, states

    def of_any_types(
        self, tokens: list[Tensor], gate: Gate | None, initial_state: Tensor | None, final: bool
    ) -> tuple[Any, ...]:
        """As fused. If q, k and v differ in type, they are widened, and o gets v's."""
        q, k, v = tokens[:3]
        if q.dtype == k.dtype == v.dtype:
            return self.fused(tokens, gate, initial_state, final)
        o, state = self.fused([widened(x) for x in tokens], gate, initial_state, final)
        return o.to(v.dtype), state

    def _turned(self, state: Tensor | None) -> Tensor | None:
        """Between the caller's layout and [N, HV, K, V], either way."""
        return state.mT.contiguous() if self.state_v_first and state is not None else state

    def _sequences(
        self, tokens: list[Tensor], initial_state: Tensor | None
    ) -> list[tuple[list[Tensor], Tensor]]:
        """Dense batches of tokens, each with its first state. It reads cu_seqlens on the host."""
        q, _, v, *_ = tokens
        count = len(q) if self.cu_seqlens is None else len(self.cu_seqlens) - 1
        state = self._turned(initial_state)
        shape = count, v.shape[2], q.shape[3], v.shape[3]
        state = widened(v.new_zeros(shape) if state is None else state)
        if state.shape != shape:
            raise ValueError(f"{self.name}: initial_state does not fit [N, HV, K, V] = {[*shape]}")
        if self.cu_seqlens is None:
            return [(tokens, state)]
        edges = self.cu_seqlens.tolist()
        if len(q) != 1 or edges != sorted(edges) or edges[0] != 0 or edges[-1] > q.shape[1]:
            raise ValueError(f"{self.name}: cu_seqlens must rise from 0, within a batch of one")
        return [
            ([x[:, first:end] for x in tokens], state[n : n + 1])
            for n, (first, end) in enumerate(pairwise(edges))
        ]

    def token_by_token(
        self, tokens: list[Tensor], initial_state: Tensor | None, output_final_state: bool
    ) -> tuple[Tensor, Tensor | None]:
        """In plain PyTorch, for q, k, v, gk, gv and beta. The last three may be by channel."""
        q, k, v, *gates = map(widened, tokens)
        if self.use_beta_sigmoid:
            gates[-1] = (2 if self.allow_neg_eigval else 1) * gates[-1].sigmoid()
        if self.use_qk_l2norm:
            q, k = (x * (x.square().sum(-1, keepdim=True) + 1e-6).rsqrt() for x in (q, k))
        q, k = (x.repeat_interleave(v.shape[2] // x.shape[2], 2) for x in (q, k))
        q = q * (self.scale or q.shape[-1] ** -0.5)
        rows, finals = [], []
        for batch, state in self._sequences([q, k, v, *gates], initial_state):
            for query, key, value, gk, gv, beta in zip(*(x.unbind(1) for x in batch), strict=True):
                state = state * (gk[..., :, None] + gv[..., None, :]).exp()
                miss = value - (key[..., None] * state).sum(-2)
                state = state + key[..., :, None] * (beta * miss)[..., None, :]
                rows.append((query[..., None] * state).sum(-2, keepdim=True).transpose(1, 2))
            finals.append(state)
        o = torch.cat([*rows, torch.zeros_like(v[:, len(rows) :])], 1).to(tokens[2].dtype)
        return o, self._turned(torch.cat(finals)) if output_final_state else None
