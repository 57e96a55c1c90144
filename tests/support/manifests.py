"""Reading the trainer out of a JobSet."""

from benchmarks.trainers.maxtext.finding import with_any_layout
from benchmarks.trainers.maxtext.trainer import MaxText

_HOMES = {"tpu-v6e": "v6e-256", "tpu-v5e": "v5e-256"}


def home_of(model):
    """An accelerator and a number of slices on which the model's mesh fits."""
    accelerator = model.accelerator or _HOMES.get(model.tuned_for)
    if not accelerator:
        accelerator = f"v5p-{model.name.rpartition('v5p_')[2].partition('_')[0]}"
    return {"accelerator": accelerator, "slices": MaxText().fewest_slices(model)}


def pod_of(jobset):
    return jobset["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]["spec"]


def container_of(jobset, name="trainer"):
    pod = pod_of(jobset)
    return next(it for it in (*pod["containers"], *pod.get("initContainers", ())) if it["name"] == name)


def trainer_argv(jobset):
    """The trainer's command. Where it starts with the prelude that looks for MaxText, that is left out."""
    argv = [word.replace("$$", "$") for word in container_of(jobset)["command"]]
    prelude = list(with_any_layout(()))
    return argv[len(prelude) :] if argv[: len(prelude)] == prelude else argv


def trainer_env(jobset):
    return {entry["name"]: entry.get("value", entry.get("valueFrom")) for entry in container_of(jobset)["env"]}
