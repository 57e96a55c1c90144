from benchmarks.compat.maxtext_recipes import upstream_main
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

main = upstream_main(RECIPE, ON_CLUSTER, models=MODELS)

if __name__ == "__main__":
    main()
