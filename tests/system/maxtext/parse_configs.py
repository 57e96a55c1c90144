"""Run by MaxText's Python: what its parser makes of each argv in the JSON on standard input."""

import json
import sys
from pathlib import Path

from maxtext.configs import pyconfig
from omegaconf import OmegaConf


def parsed(argv, validate):
    try:
        values = OmegaConf.to_container(OmegaConf.from_cli(argv[1:]), resolve=True)
        if validate:
            # The public `initialize` would exit, and write to /dev/termination-log.
            pyconfig._initialize_pydantic(["train.py", *argv, *validate])
    except Exception as error:
        return {"error": str(error)[:500]}
    return {"values": values}


Path(sys.argv[1]).write_text(json.dumps({name: parsed(*case) for name, case in json.load(sys.stdin).items()}))
