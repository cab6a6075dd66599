"""The library's ops, as their descriptors give them."""

from dataclasses import dataclass
from enum import IntEnum

from . import _native


class Role(IntEnum):
    """fg_role."""

    ACTIVATION = 0
    WEIGHT = 1
    WIDE = 2
    INDEX = 3
    UNTYPED = 4
    MAYBE_WIDE = 5


@dataclass(frozen=True)
class Port:
    """fg_port."""

    name: str
    shape: str
    role: Role
    optional: bool
    saved: bool
    when: tuple[int, str | None]  # a flag's place, and the shape in a call that sets it

    def shape_for(self, options: list[float]) -> str:
        flag, shape = self.when
        return shape if shape is not None and options[flag] else self.shape

    @property
    def has_op_dtype(self) -> bool:
        return self.role in (Role.ACTIVATION, Role.WEIGHT)


@dataclass(frozen=True)
class Op:
    """fg_op."""

    name: str
    inputs: list[Port]
    outputs: list[Port]
    options: dict[str, float]  # their defaults
    differentiable: bool

    def outputs_for(self, options: list[float]) -> list[Port]:
        """The outputs that a call makes. An optional one, x, is asked for by option output_x."""
        names = list(self.options)
        return [
            port
            for port in self.outputs
            if not port.optional or options[names.index(f"output_{port.name}")]
        ]


def _ports(ports: list["_native.Port"]) -> list[Port]:
    return [
        Port(name, shape, Role(role), bool(optional), bool(saved), when)
        for name, shape, role, optional, saved, when in ports
    ]


OPS = {
    name: Op(name, _ports(inputs), _ports(outputs), dict(options), bool(differentiable))
    for name, inputs, outputs, options, differentiable in _native.descriptors()
}
