"""Run by MaxText's Python: trace a tiny model for each list of arguments on standard input, and keep each error."""

import json
import os
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
from flax import nnx
from maxtext.configs import pyconfig
from maxtext.utils import model_creation_utils


def run_model(config):
    model = model_creation_utils.from_config(config, rngs=nnx.Rngs(0))
    tokens = jnp.ones((config.micro_batch_size_to_train_on, config.max_target_length), jnp.int32)
    return model(tokens, tokens, tokens, enable_dropout=False)


def error_of(arguments, variables):
    os.environ.update(variables)
    try:
        # The public `initialize` would exit, and write to /dev/termination-log.
        config = pyconfig.HyperParameters(pyconfig._initialize_pydantic(["train.py", *arguments]))
        jax.eval_shape(lambda: run_model(config))
    except Exception as error:
        return repr(error)[:300]
    finally:
        for name in variables:
            del os.environ[name]
    return None


Path(sys.argv[1]).write_text(json.dumps([error_of(*case) for case in json.load(sys.stdin)]))
