from benchmarks.compat.maxtext_recipes import module_main
from benchmarks.compat.recipe_module import RecipeModule
from benchmarks.spec.recipe import Recipe

RECIPE = Recipe(
    name="pw_mcjax_benchmark_recipe",
    description="Compare multi-controller JAX with Pathways; on this machine, with a stand-in for Pathways.",
    accelerator="cpu-2x2",
    repeats=5,
    matrix={"framework": ["mcjax", "pathways"]},
)
ON_CLUSTER = Recipe(trainer="maxtext", model="llama3_1_8b_8192", accelerator="v5litepod-32", repeats=None)
MODELS = dict.fromkeys(("v5litepod", "v5e"), "llama3_1_8b_8192_v5e_256")

main = module_main(RecipeModule(RECIPE, ON_CLUSTER, MODELS))

if __name__ == "__main__":
    main()
