"""A read-only image registry, run as a script: `registry.py FOLDER ADDRESS PORT`.

It serves FOLDER/v2/NAME/{manifests,blobs}/REFERENCE, so that pulls, pull errors and digests are real.
"""

import sys
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

MANIFEST_TYPE = "application/vnd.oci.image.manifest.v1+json"


class Handler(SimpleHTTPRequestHandler):
    def guess_type(self, path: object) -> str:
        return MANIFEST_TYPE if "/manifests/" in self.path else "application/octet-stream"


if __name__ == "__main__":
    folder, address, port = sys.argv[1:]
    ThreadingHTTPServer((address, int(port)), partial(Handler, directory=folder)).serve_forever(poll_interval=3600)
