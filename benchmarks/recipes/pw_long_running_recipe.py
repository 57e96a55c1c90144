from benchmarks.compat.maxtext_recipes import soak_main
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

main = soak_main(LOCAL, ON_CLUSTER)

if __name__ == "__main__":
    main()
