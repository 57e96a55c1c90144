from benchmarks.compat.maxtext_recipes import module_main
from benchmarks.compat.recipe_module import RecipeModule
from benchmarks.spec.recipe import Recipe

LOCAL = Recipe.model_validate(
    {
        "name": "pw_mcjax_checkpoint_benchmark_recipe",
        "description": "Save checkpoints under both frameworks, take the trainer away, and time the restore.",
        "accelerator": "cpu-2x1",
        "matrix": {"framework": ["mcjax", "pathways"]},
        "steps": 200,
        "max_restarts": 100,
        "checkpoints": {"period": 20},
        "disruptions": [{"method": "delete_pod", "role": "trainer", "at_step": 41}],
    }
)
ON_CLUSTER = Recipe.model_validate(
    {
        "model": "llama3_1_70b_8192_synth",
        "accelerator": "v6e-256",
        "slices": 2,
        "steps": 61,
        "xla_flags": {role: {"add": ["--enable_metrics_collection=true"]} for role in ("server", "proxy", "worker")},
    }
)

main = module_main(RecipeModule(LOCAL, ON_CLUSTER, is_soak=True))

if __name__ == "__main__":
    main()
