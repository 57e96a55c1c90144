from benchmarks.compat.maxtext_recipes import module_main
from benchmarks.compat.recipe_module import RecipeModule
from benchmarks.spec.recipe import Recipe

LOCAL = Recipe.model_validate(
    {
        "name": "mcjax_long_running_recipe",
        "description": "Soak multi-controller JAX for ten million steps; on this machine, for half a minute.",
        "framework": "mcjax",
        "accelerator": "cpu-2x1",
        "duration": "30s",
        "max_restarts": 10_000,
    }
)
ON_CLUSTER = Recipe.model_validate(
    {
        "model": "llama3_1_70b_8192_synth",
        "accelerator": "v6e-256",
        "slices": 2,
        "steps": 10_000_000,
        "duration": None,
    }
)

main = module_main(RecipeModule(LOCAL, ON_CLUSTER, is_soak=True))

if __name__ == "__main__":
    main()
