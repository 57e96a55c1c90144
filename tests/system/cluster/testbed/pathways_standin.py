"""Stands in for Pathways' server and proxy: prints what it was given as one JSON line, then waits for SIGTERM."""

import json
import os
import signal
import sys

if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    flags = {name: os.environ.get(name) for name in ("XLA_FLAGS", "LIBTPU_INIT_ARGS")}
    print(json.dumps({"argv": sys.argv[1:], **flags}), flush=True)
    signal.pause()
