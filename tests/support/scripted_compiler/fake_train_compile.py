"""A stand-in for MaxText's train_compile. Tests install it under that name, beside the stand-in for jax."""

import sys

import jax

params = dict(argument.split("=", 1) for argument in sys.argv[2:])
generation, _, count = params["compile_topology"].partition("-")
jax.topologies.get_topology_desc(f"{generation}:{count}", "tpu")
if params.get("remat_policy") == "nope":
    raise ValueError("The remat policy nope is not known")
compiled = jax.Lowered().compile()
print(f"Memory analysis: {compiled.memory_analysis()}")
