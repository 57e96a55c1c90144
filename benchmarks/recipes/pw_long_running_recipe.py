from benchmarks.compat.maxtext_recipes import module_main
from benchmarks.compat.recipe_module import RecipeModule
from benchmarks.spec.recipe import Recipe

LOCAL = Recipe.model_validate(
    {
        "name": "pw_long_running_recipe",
        "description": "Soak Pathways for ten million steps; on this machine, a stand-in for half a minute.",
        "framework": "pathways",
        "accelerator": "cpu-1x2",
        "duration": "30s",
        "max_restarts": 10_000,
    }
)
ON_CLUSTER = Recipe.model_validate(
    {
        "model": "llama3_1_70b_8192_synthetic",
        "accelerator": "v6e-256",
        "slices": 2,
        "steps": 10_000_000,
        "duration": None,
        "params": {"profiler": "xplane"},
        "xla_flags": {role: {"add": ["--enable_metrics_collection=true"]} for role in ("server", "proxy", "worker")},
    }
)

main = module_main(RecipeModule(LOCAL, ON_CLUSTER, is_soak=True))

if __name__ == "__main__":
    main()
