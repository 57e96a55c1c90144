"""Work out the shapes of TPU slices. Each TPU's row in tpu_chips.py has a TpuFamily, which holds its rules.

Names and topologies are xpk's (1.16.0), so that node selectors match its clusters. xpk lacks v5e's slices of one
and four chips, and the hosts of eight. Those are from Cluster Toolkit (104708037) and pathways-utils (0.1.14).
"""

from collections.abc import Container
from dataclasses import dataclass
from functools import cache
from math import prod

Topology = tuple[int, ...]

PLANES: tuple[Topology, ...] = ((2, 4), (4, 4), (4, 8), (8, 8), (8, 16), (16, 16))
UP_TO_ONE_HOST: tuple[Topology, ...] = ((1, 1), (2, 2))
PARTS_OF_A_CUBE: tuple[Topology, ...] = ((2, 2, 1), (2, 2, 2), (2, 2, 4), (2, 4, 4))
UP_TO_96_CUBES = frozenset(range(1, 97))

EIGHT_CHIP_HOST = "8t"
"""A name such as v6e-8t ends as the machine type ct6e-standard-8t does. v6e-8 is two hosts of four, as in xpk."""
EIGHT_CHIP_SHAPE: Topology = (2, 4)

_CUBE_SIDE = 4
_CHIPS_IN_A_CUBE = _CUBE_SIDE**3
_LONGEST_SIDE = 256


@dataclass(frozen=True, kw_only=True)
class TpuFamily:
    """This says how the slices of one TPU generation are named, shaped and compiled for."""

    name: str
    """The name of a slice starts with this, as in v5litepod-16."""
    aliases: tuple[str, ...] = ()
    """The name of a slice may also start with one of these."""
    gke_accelerator: str
    pathways_name: str
    counted_per_chip: int
    """The number in a name such as v5p-128 counts cores for some families, and chips for others."""
    small_shapes: tuple[Topology, ...]
    """These are the shapes that are not made of whole cubes of 4x4x4 chips."""
    most_cubes: int = 0
    compact_cubes: Container[int] = ()
    """With these numbers of cubes, a name such as v5p-512 means the most compact shape. Otherwise it means the most
    slender one."""
    any_axis_order: bool = False
    needs_placement_policy: bool = False
    eight_chip_pathways_name: str | None = None
    """If the family has a host with eight chips, Pathways knows it by this name."""

    libtpu_name: str
    """This is libtpu's name for the generation, as in the topology v5e:2x2."""
    smallest_topology: str
    """Flags are checked by compiling for a slice of this shape."""
    libtpu_chip_config: str | None = None
    """A model is compiled with this `chip_config_name`, where libtpu's default is not what a real slice uses."""
    refuses_fused_all_gather: bool = False
    """Recent versions of libtpu refuse to fuse an asynchronous all-gather for it. See xla_flags/refusals.py."""


def topology_for(family: TpuFamily, size: str) -> Topology | None:
    """Return the shape that `128`, `4x4x4` or `8t` names in this family, or None if there is no such slice."""
    if size == EIGHT_CHIP_HOST:
        return EIGHT_CHIP_SHAPE if family.eight_chip_pathways_name else None
    numbers = tuple(int(number) for number in size.split("x"))
    if len(numbers) == 1:
        chips, remainder = divmod(numbers[0], family.counted_per_chip)
        if remainder:
            return None
        return _counted_shape(family, chips)
    ordered = tuple(sorted(numbers)) if family.any_axis_order else numbers
    if numbers in family.small_shapes or ordered in _cube_shapes(family, prod(numbers)):
        return numbers
    return None


def counts(family: TpuFamily) -> list[int]:
    """Return every number that makes a valid name, such as 128 for v5p-128."""
    sizes = [prod(shape) for shape in family.small_shapes]
    sizes += [cubes * _CHIPS_IN_A_CUBE for cubes in range(1, family.most_cubes + 1)]
    return [chips * family.counted_per_chip for chips in sizes if _counted_shape(family, chips)]


def _counted_shape(family: TpuFamily, chips: int) -> Topology | None:
    shapes = [shape for shape in family.small_shapes if prod(shape) == chips]
    if not shapes:
        shapes = _cube_shapes(family, chips)
    if not shapes:
        return None
    if chips // _CHIPS_IN_A_CUBE in family.compact_cubes:
        return min(shapes, key=lambda shape: (shape[-1], -shape[0]))
    return shapes[0]


def _cube_shapes(family: TpuFamily, chips: int) -> list[Topology]:
    if chips > family.most_cubes * _CHIPS_IN_A_CUBE:
        return []
    return _boxes(chips)


@cache
def _boxes(chips: int) -> list[Topology]:
    """Return the boxes of whole cubes that hold this many chips, the most slender first. Sides are in rising order."""
    sides = range(_CUBE_SIDE, _LONGEST_SIDE + 1, _CUBE_SIDE)
    boxes: list[Topology] = []
    for shortest in sides:
        for middle in sides:
            longest, remainder = divmod(chips, shortest * middle)
            if not remainder and shortest <= middle <= longest and longest in sides:
                boxes.append((shortest, middle, longest))
    return boxes
