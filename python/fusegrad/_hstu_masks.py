"""HSTU's masks in plain PyTorch, and attention under them, for calls that no kernel takes."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from . import _native
from ._contexts import may_wait


@dataclass
class Mask:
    """Who sees whom in a jagged batch, as docs/reference/hstu.md defines it."""

    max_seq_len: int
    seq_offsets: Tensor
    num_targets: Tensor | None
    causal: bool
    max_attn_len: int
    contextual_seq_len: int
    min_full_attn_seq_len: int = 0

    def arguments(self) -> dict[str, Tensor | float | None]:
        """As the ops take it."""
        return {
            "seq_offsets": self.seq_offsets,
            "num_targets": self.num_targets,
            "max_seq_len": self.max_seq_len,
            "causal": self.causal,
            "max_attn_len": self.max_attn_len,
            "contextual_seq_len": self.contextual_seq_len,
        }

    def _first_target(self) -> Tensor:
        """[B], in tokens from each sequence's start."""
        lengths = self.seq_offsets.diff()
        return lengths if self.num_targets is None else lengths - self.num_targets

    def _place(self, tokens: Tensor, first_target: Tensor) -> Tensor:
        """The context shares one place, and so do the targets."""
        return tokens.clamp(min=self.contextual_seq_len - 1).minimum(first_target)

    def _is_recent(self, tokens: Tensor, first_target: Tensor) -> Tensor:
        return self._place(tokens, first_target) >= first_target - self.min_full_attn_seq_len

    def locate(self, rows: int) -> tuple[Tensor, Tensor]:
        """Each row's sequence, and its number in that. Spare rows count on from the last one."""
        row = torch.arange(rows, device=self.seq_offsets.device)
        sequence = torch.searchsorted(self.seq_offsets[1:-1].long().contiguous(), row, right=True)
        return sequence, row - self.seq_offsets[sequence]

    def windowless_rows(self, rows: int) -> Tensor:
        """[T]: the targets, and the min_full_attn_seq_len tokens before them."""
        sequence, token = self.locate(rows)
        return self._is_recent(token, self._first_target()[sequence])

    def sees(self) -> Tensor:
        """[B, max_seq_len, max_seq_len]: whether each token sees each other."""
        j = torch.arange(self.max_seq_len, device=self.seq_offsets.device)
        i = j[:, None]
        first_target = self._first_target()[:, None, None]
        distance = self._place(i, first_target) - self._place(j, first_target)
        distance = distance if self.causal else distance.abs()
        near = distance <= (self.max_attn_len or self.max_seq_len)
        if self.min_full_attn_seq_len > 0:
            near = near | self._is_recent(i, first_target)
        context = (i < self.contextual_seq_len) & (j < first_target)
        return (i == j) | context | (near & (distance > 0))

    def check(self, rows: int, shortest: int) -> None:
        """Raises for bad offsets, if the host may read them."""
        offsets = self.seq_offsets
        if torch.compiler.is_compiling() or offsets.is_meta or not may_wait(offsets.device):
            return
        lengths, first_target = offsets.diff(), self._first_target()
        fits = (lengths >= shortest) & (lengths <= self.max_seq_len)
        fits &= (first_target >= 0) & (first_target <= lengths)
        if not fits.all() & (offsets[0] == 0) & (offsets[-1] <= rows):
            raise _native.Error(
                f"seq_offsets must rise from 0 to at most {rows}, by {shortest} to "
                f"{self.max_seq_len} at a time, and num_targets must fit each length"
            )

    def padded(self, x: Tensor) -> Tensor:
        """x [T, H, D] as [B, max_seq_len, H, D], with zeros after each sequence's end."""
        rows = self.seq_offsets[:-1, None] + torch.arange(self.max_seq_len, device=x.device)
        rows = torch.where(rows < self.seq_offsets[1:, None], rows, len(x)).clamp(0, len(x))
        return F.pad(x, (0, 0, 0, 0, 0, 1))[rows]


def attend_with_dropout(
    mask: Mask, alpha: float, q: Tensor, k: Tensor, v: Tensor, dropout: float
) -> Tensor:
    """As hstu_mha, with dropout on the weights, which are all held at once."""
    mask.check(len(q), 0)
    scores = alpha * torch.einsum("bqha,bnha->bhqn", mask.padded(q), mask.padded(k))
    weights = F.dropout(F.silu(scores) * mask.sees()[:, None] / mask.max_seq_len, dropout)
    out = torch.einsum("bhqn,bnhv->bqhv", weights, mask.padded(v))
    sequence, token = mask.locate(len(q))
    inside = (token < mask.seq_offsets.diff()[sequence])[:, None, None]
    return out[sequence, token.clamp(0, mask.max_seq_len - 1)] * inside
