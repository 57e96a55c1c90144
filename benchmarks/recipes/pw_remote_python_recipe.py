from typing import Any

from benchmarks.cli.execution import execute
from benchmarks.cli.options import Options
from benchmarks.compat.maxtext_recipes import upstream_main
from benchmarks.errors import InputError
from benchmarks.planning.plan import make_plan
from benchmarks.planning.request import Request
from benchmarks.spec.recipe import Recipe

RECIPE = Recipe(
    name="pw_remote_python_recipe",
    description="Train under Pathways on a cluster, with the colocated Python sidecar on each worker.",
    framework="pathways",
    accelerator="v6e-256",
    model="default_basic_1",
    steps=1_000_000,
)


def _with_sidecar(request: Request, options: Options, **hooks: Any) -> None:
    if not all(variant.settings.pathways.colocated_python_image for variant in make_plan(request).variants):
        raise InputError("This recipe needs the sidecar's image. Name it with --colocated_python_image.")
    execute(request, options, **hooks)


main = upstream_main(RECIPE, Recipe(), perform=_with_sidecar)

if __name__ == "__main__":
    main()
