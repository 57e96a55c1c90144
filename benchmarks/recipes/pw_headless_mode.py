from benchmarks.compat.maxtext_recipes import module_main
from benchmarks.compat.recipe_module import RecipeModule
from benchmarks.spec.recipe import Recipe

RECIPE = Recipe(
    name="pw_headless_mode",
    description="Start Pathways on a cluster with no trainer, as USER-headless, to connect one by hand.",
    framework="pathways",
    accelerator="v6e-256",
    slices=2,
)

main = module_main(RecipeModule(RECIPE, is_headless=True))

if __name__ == "__main__":
    main()
