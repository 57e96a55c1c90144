from benchmarks.compat.maxtext_recipes import module_main
from benchmarks.compat.recipe_module import RecipeModule
from benchmarks.spec.recipe import Recipe

LOCAL = Recipe.model_validate(
    {
        "name": "pw_suspend_resume",
        "description": "Send SIGTERM to a Pathways worker at step 3, and check that training goes on.",
        "framework": "pathways",
        "accelerator": "cpu-1x2",
        "steps": 120,
        "max_restarts": 3,
        "disruptions": [{"method": "sigterm", "at_step": 3}],
    }
)
ON_CLUSTER = Recipe.model_validate(
    {
        "model": "llama3_1_8b_8192",
        "accelerator": "v6e-256",
        "slices": 2,
        "steps": 20,
    }
)

main = module_main(RecipeModule(LOCAL, ON_CLUSTER, is_soak=True))

if __name__ == "__main__":
    main()
