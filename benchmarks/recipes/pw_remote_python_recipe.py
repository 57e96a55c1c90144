from benchmarks.compat.maxtext_recipes import module_main
from benchmarks.compat.recipe_module import RecipeModule
from benchmarks.spec.recipe import Recipe

RECIPE = Recipe(
    name="pw_remote_python_recipe",
    description="Train under Pathways on a cluster, with the colocated Python sidecar on each worker.",
    framework="pathways",
    accelerator="v6e-256",
    model="default_basic_1",
    steps=1_000_000,
)

main = module_main(RecipeModule(RECIPE, needs_sidecar=True))

if __name__ == "__main__":
    main()
