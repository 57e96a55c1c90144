"""Logs each start of the real pip. Tests install this file as `sitecustomize`, which Python imports as it starts."""

import json
import os
import sys
from pathlib import Path

if sys.orig_argv[1:3] == ["-m", "pip"]:
    with Path(os.environ["SCRIPTED_LOGS"], "pip").open("a") as log:
        print(json.dumps({"argv": sys.orig_argv, "variables": dict(os.environ)}), file=log)
