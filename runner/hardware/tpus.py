"""TPU slice shapes by rule. Names and topologies are xpk's (1.16.0), so that node selectors match its clusters."""

from collections.abc import Container
from dataclasses import dataclass
from functools import cache
from math import prod

Topology = tuple[int, ...]

_CUBE_SIDE = 4
_LONGEST_SIDE = 256
_PLANES: tuple[Topology, ...] = ((2, 4), (4, 4), (4, 8), (8, 8), (8, 16), (16, 16))
_PARTS_OF_A_CUBE: tuple[Topology, ...] = ((2, 2, 1), (2, 2, 2), (2, 2, 4), (2, 4, 4))
_UP_TO_96_CUBES = frozenset(range(1, 97))


@dataclass(frozen=True)
class TpuFamily:
    name: str
    chip: str | None
    gke_accelerator: str
    pathways_name: str
    counted_per_chip: int
    """The number in a name such as v5p-128 counts cores for some families, and chips for others."""
    small_shapes: tuple[Topology, ...]
    most_cubes: int = 0
    compact_cubes: Container[int] = ()
    """Cube counts whose counted name means the most compact shape. Any other means the most slender."""
    any_axis_order: bool = False
    needs_placement_policy: bool = False


FAMILIES = {
    family.name: family
    for family in (
        TpuFamily(
            "v4", "tpu-v4", "tpu-v4-podslice", "tpuv4", 2, _PARTS_OF_A_CUBE, 64, {4, 8, 12, 16, 32}, any_axis_order=True
        ),
        TpuFamily("v5litepod", "tpu-v5e", "tpu-v5-lite-podslice", "tpuv5e", 1, _PLANES),
        TpuFamily("v5p", "tpu-v5p", "tpu-v5p-slice", "tpuv5", 2, _PARTS_OF_A_CUBE, 140, _UP_TO_96_CUBES | {108, 140}),
        TpuFamily("v6e", "tpu-v6e", "tpu-v6e-slice", "tpuv6e", 1, ((1, 1), (2, 2), *_PLANES)),
        *(
            TpuFamily(
                name,
                chip,
                name,
                name,
                2,
                ((1, 1, 1), *_PARTS_OF_A_CUBE),
                most_cubes,
                _UP_TO_96_CUBES | {108, 128, 140, 144},
                needs_placement_policy=True,
            )
            for name, chip, most_cubes in (("tpu7", None, 4), ("tpu7x", "tpu-7x", 144))
        ),
    )
}
FAMILY_ALIASES = {"v5e": "v5litepod", "v7x": "tpu7x"}


def topology_for(family: TpuFamily, size: str) -> Topology | None:
    """The shape that `128` or `4x4x4` names in this family."""
    numbers = tuple(int(number) for number in size.split("x"))
    if len(numbers) == 1:
        chips, odd = divmod(numbers[0], family.counted_per_chip)
        return None if odd else _counted_shape(family, chips)
    ordered = tuple(sorted(numbers)) if family.any_axis_order else numbers
    return numbers if numbers in family.small_shapes or ordered in _cube_shapes(family, prod(numbers)) else None


def counts(family: TpuFamily) -> list[int]:
    """Every number that makes a valid name."""
    sizes = [*map(prod, family.small_shapes), *(cubes * _CUBE_SIDE**3 for cubes in range(1, family.most_cubes + 1))]
    return [chips * family.counted_per_chip for chips in sizes if _counted_shape(family, chips)]


def _counted_shape(family: TpuFamily, chips: int) -> Topology | None:
    shapes = [shape for shape in family.small_shapes if prod(shape) == chips] or _cube_shapes(family, chips)
    if shapes and chips // _CUBE_SIDE**3 in family.compact_cubes:
        return min(shapes, key=lambda shape: (shape[-1], -shape[0]))
    return shapes[0] if shapes else None


def _cube_shapes(family: TpuFamily, chips: int) -> list[Topology]:
    return _boxes(chips) if chips <= family.most_cubes * _CUBE_SIDE**3 else []


@cache
def _boxes(chips: int) -> list[Topology]:
    sides = range(_CUBE_SIDE, _LONGEST_SIDE + 1, _CUBE_SIDE)
    return [
        (a, b, chips // (a * b))
        for a in sides
        for b in sides
        if a <= b <= chips // (a * b) and chips % (a * b) == 0 and chips // (a * b) in sides
    ]
