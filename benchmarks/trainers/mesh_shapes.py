"""Plan a device mesh on paper, so that a shape that cannot work is refused before it takes chips.

A granule is a group of devices with a fast interconnect (ICI): a slice on TPU, a host elsewhere. Granules are joined
by a slower network (DCN). The rule is AXLearn's, with pull request 1146 (b6f21819).
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import gcd, prod
from typing import Literal, TypeVar

Shape = tuple[int, ...]
Outcome = Literal["single_granule", "hybrid", "standard_fallback"]
Reason = Literal[
    "bad_shape",
    "bad_rule",
    "uneven_granules",
    "two_inferred_axes",
    "cannot_infer",
    "device_count",
    "first_axis_not_divisible",
    "no_divisible_axis",
    "dcn_product",
    "ici_product",
    "num_slices",
    "custom_mesh",
]
Value = TypeVar("Value")


@dataclass(frozen=True)
class HybridShape:
    """This gives each axis's size within a granule and across granules. Each side may have one -1."""

    ici: Sequence[int]
    dcn: Sequence[int]


class MeshError(ValueError):
    """The mesh cannot be built. The message names the fix."""

    def __init__(self, reason: Reason, message: str, suggestions: Sequence[Shape | HybridShape] = ()) -> None:
        super().__init__(message)
        self.reason = reason
        self.suggestions = tuple(suggestions)


@dataclass(frozen=True)
class MeshPlan:
    outcome: Outcome
    shape: Shape
    ici: Shape | None
    dcn: Shape | None
    """This and `ici` are None for the standard fallback, which lays devices out in order, whatever their granule."""
    axes_crossing_granules: tuple[int, ...]
    warning: str | None = None


def plan_mesh(
    shape: Sequence[int] | HybridShape, platform: str, devices: int, granules: int = 1, axes: Sequence[str] = ()
) -> MeshPlan:
    """Return the mesh of `shape` over all `devices`. Raises MeshError, whose message uses `axes` as their names."""
    if granules < 1 or devices < 1 or devices % granules:
        raise MeshError("uneven_granules", f"{devices} devices do not make {granules} equal {_granule(platform)}s.")
    _check_sizes(shape, axes)
    try:
        return _plan(shape, platform, devices, granules, axes)
    except MeshError as error:
        suggestions = _suggestions(shape, devices, granules)
        problem = f"The mesh {_written(shape, axes)} does not fit {_hardware(platform, devices, granules)}: {error}"
        fix = " or ".join(_written(suggestion, axes) for suggestion in suggestions)
        raise MeshError(error.reason, f"{problem} Try {fix}.", suggestions) from None


def select_mesh(rules: Iterable[tuple[str, Value]], selector: str, default: Value) -> Value:
    """Return the value of the first rule whose regular expression matches the whole of `selector`."""
    try:
        patterns = [(re.compile(pattern), value) for pattern, value in rules]
    except re.error as error:
        raise MeshError("bad_rule", f"The mesh rule {error.pattern!r} is no regular expression: {error}.") from None
    for pattern, value in patterns:
        if pattern.fullmatch(selector):
            return value
    return default


def _check_sizes(shape: Sequence[int] | HybridShape, axes: Sequence[str]) -> None:
    sides = (shape.ici, shape.dcn) if isinstance(shape, HybridShape) else (shape,)
    mesh = f"The mesh {_written(shape, axes)}"
    for side in sides:
        if not side or not all(map(_is_size, side)):
            raise MeshError("bad_shape", f"{mesh} needs a size for each axis: 1 or more, or -1.")
    if len(sides[0]) != len(sides[-1]):
        raise MeshError("bad_shape", f"{mesh} needs as many axes in ici as in dcn. Fill in with 1.")


def _is_size(size: object) -> bool:
    return type(size) is int and (size > 0 or size == -1)


def _plan(
    shape: Sequence[int] | HybridShape, platform: str, devices: int, granules: int, axes: Sequence[str]
) -> MeshPlan:
    if not isinstance(shape, HybridShape):
        # As in AXLearn, only the first axis decides, and before its -1 is inferred.
        if platform != "tpu" and shape[0] % granules:
            return _fallback(filled(shape, devices, "device_count", "devices"), granules, axes)
        shape = _split(_inferred(shape, devices, "devices"), platform, granules)
    unit = _granule(platform)
    dcn = filled(shape.dcn, granules, "dcn_product", f"{unit}s")
    ici = filled(shape.ici, devices // granules, "ici_product", f"devices in a {unit}")
    return tiled(ici, dcn)


def tiled(ici: Shape, dcn: Shape) -> MeshPlan:
    """Return the mesh with these sizes within a granule and across granules."""
    crossing = tuple(axis for axis, size in enumerate(dcn) if size > 1)
    shape = tuple(within * across for within, across in zip(ici, dcn, strict=True))
    return MeshPlan("hybrid" if crossing else "single_granule", shape, ici, dcn, crossing)


def _inferred(sizes: Sequence[int], total: int, what: str) -> Shape:
    if sizes.count(-1) > 1:
        raise MeshError("two_inferred_axes", "only one axis can be -1.")
    known = abs(prod(sizes))
    if -1 in sizes and total % known:
        message = f"-1 cannot be inferred, as the other axes make {known}, which does not divide the {total} {what}."
        raise MeshError("cannot_infer", message)
    return tuple(total // known if size == -1 else size for size in sizes)


def filled(sizes: Sequence[int], total: int, reason: Reason, what: str) -> Shape:
    """Return `sizes` with any -1 inferred. Raises MeshError unless their product is `total`."""
    shape = _inferred(sizes, total, what)
    if prod(shape) != total:
        raise MeshError(reason, f"the axes make {prod(shape)}, and the number of {what} is {total}.")
    return shape


def _split(shape: Shape, platform: str, granules: int) -> HybridShape:
    """Spread the first axis above 1 across the granules."""
    spread = f"its first axis above 1 goes across the {_granule(platform)}s"
    for axis, size in enumerate(shape):
        if size % granules == 0:
            ici = _with(shape, axis, size // granules)
            dcn = _with((1,) * len(shape), axis, granules)
            return HybridShape(ici, dcn)
        if size != 1:
            raise MeshError("first_axis_not_divisible", f"{spread}, and {size} is no multiple of {granules}.")
    raise MeshError("no_divisible_axis", f"{spread}, and it has none.")


def _fallback(shape: Shape, granules: int, axes: Sequence[str]) -> MeshPlan:
    per_granule = prod(shape) // granules
    crossing = []
    for axis, size in enumerate(shape):
        devices_spanned = prod(shape[axis:])
        if size > 1 and per_granule % devices_spanned:
            crossing.append(axis)
    names = axes or [f"axis {number}" for number in range(len(shape))]
    across = " and ".join(names[axis] for axis in crossing)
    warning = (
        f"The mesh {_written(shape, axes)} falls back to a standard mesh, with {across} across hosts, since its first "
        f"axis ({names[0]}) was not given as a multiple of the {granules} hosts. "
        f"For a hybrid mesh, write {_written(_as_hybrid(shape, granules), axes)}."
    )
    return MeshPlan("standard_fallback", shape, None, None, tuple(crossing), warning)


def _as_hybrid(shape: Shape, granules: int) -> HybridShape:
    """Return the same shape, with the granules on its leading axes."""
    dcn: list[int] = []
    for size in shape:
        dcn.append(gcd(size, granules // prod(dcn)))
    ici = tuple(size // across for size, across in zip(shape, dcn, strict=True))
    return HybridShape(ici, tuple(dcn))


def _suggestions(shape: Sequence[int] | HybridShape, devices: int, granules: int) -> list[Shape | HybridShape]:
    if isinstance(shape, HybridShape):
        return [HybridShape(nearest(shape.ici, devices // granules), nearest(shape.dcn, granules))]
    fitting = nearest(shape, devices)
    hybrid = _as_hybrid(fitting, granules)
    first = next((axis for axis, size in enumerate(fitting) if size > 1), 0)
    plain = _with(hybrid.ici, first, hybrid.ici[first] * granules)
    return [plain] if plain == fitting else [plain, hybrid]


def nearest(sizes: Sequence[int], total: int) -> Shape:
    """Return sizes near `sizes` whose product is `total`. The axis with -1, or else the largest, changes first."""
    flexible_axis, *others = sorted(range(len(sizes)), key=lambda axis: (sizes[axis] != -1, -sizes[axis]))
    kept = [1] * len(sizes)
    for axis in reversed(others):
        kept[axis] = gcd(sizes[axis], total // prod(kept))
    return _with(kept, flexible_axis, total // prod(kept))


def _with(sizes: Sequence[int], axis: int, size: int) -> Shape:
    return (*sizes[:axis], size, *sizes[axis + 1 :])


def _written(shape: Sequence[int] | HybridShape, axes: Sequence[str]) -> str:
    """Return the shape as text. If the axes have names, the text is what a recipe would say."""
    if isinstance(shape, HybridShape):
        return f"{{ici: {_written(shape.ici, axes)}, dcn: {_written(shape.dcn, axes)}}}"
    if not axes:
        return str(list(shape))
    sizes = [f"{axis}: {size}" for axis, size in zip(axes, shape, strict=True) if size != 1]
    text = ", ".join(sizes) or f"{axes[0]}: 1"
    return "{" + text + "}"


def _granule(platform: str) -> str:
    return "slice" if platform == "tpu" else "host"


def _hardware(platform: str, devices: int, granules: int) -> str:
    unit = _granule(platform)
    if granules > 1:
        unit += "s"
    return f"{granules} {unit} of {devices // granules} devices"
