from benchmarks.compat.maxtext_recipes import upstream_main
from benchmarks.spec.recipe import Recipe
from runner.names import LONGEST_WITH_COORDINATOR, slug

RECIPE = Recipe(
    name="pw_headless_mode",
    description="Start Pathways on a cluster with no trainer, as USER-headless, to connect one by hand.",
    framework="pathways",
    accelerator="v6e-256",
    slices=2,
)


def _defaults(user: str) -> dict[str, object]:
    owner = slug(user).lstrip("0123456789-")[: LONGEST_WITH_COORDINATOR - len("-headless")].rstrip("-") or "pw"
    return {"headless": True, "workload_id": f"{owner}-headless"}


main = upstream_main(RECIPE, Recipe(), defaults=_defaults)

if __name__ == "__main__":
    main()
