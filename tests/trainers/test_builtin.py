import os
import subprocess
import sys

from tests.support.manifests import trainer_argv, trainer_env


def test_the_cpu_does_not_stand_in_for_an_accelerator_that_jax_cannot_find(cli):
    [jobset] = cli.json("run", cli.recipe(accelerator="h100-80gb-1"), "--dry-run")["items"]
    argv = (sys.executable, *trainer_argv(jobset)[-3:])
    env = {**os.environ, "JAX_PLATFORMS": "cpu", "SLICEBENCH_PLATFORM": trainer_env(jobset)["SLICEBENCH_PLATFORM"]}
    ran = subprocess.run(argv, env=env, capture_output=True, text=True)
    assert (ran.returncode, "finds no gpu" in ran.stdout, "completed step" in ran.stdout) == (1, True, False)
