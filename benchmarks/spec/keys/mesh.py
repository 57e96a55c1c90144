"""These recipe keys describe the device mesh."""

from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, StrictInt, Tag

from runner.settings import Section, Text

Axis = Literal["pipeline", "data", "expert", "fsdp", "seq", "model"]
Sizes = dict[Axis, StrictInt]


class HybridMesh(Section):
    ici: Sizes = Field(default_factory=dict)
    """The sizes within a slice. On hardware other than TPU, they are the sizes within a host."""
    dcn: Sizes = Field(default_factory=dict)
    """The sizes across slices. On hardware other than TPU, they are the sizes across hosts."""


def is_hybrid(mesh: Any) -> bool:
    """Say whether a mesh gives its sizes within and across slices apart."""
    if isinstance(mesh, dict):
        return "ici" in mesh or "dcn" in mesh
    return isinstance(mesh, HybridMesh)


def _kind_of_mesh(mesh: Any) -> str:
    return "(hybrid)" if is_hybrid(mesh) else "(plain)"


Mesh = Annotated[
    Annotated[Sizes, Tag("(plain)")] | Annotated[HybridMesh, Tag("(hybrid)")], Discriminator(_kind_of_mesh)
]


class MeshKeys(Section):
    mesh: Mesh | None = None
    """Sizes by axis, such as {data: -1, fsdp: 128, model: 4}, or {ici: {...}, dcn: {...}}. -1 takes what is left."""
    mesh_rules: dict[Text, Mesh] = Field(default_factory=dict)
    """Meshes by a regular expression for the accelerator, or for ACCELERATOR-SLICES. The first match beats `mesh`."""
