"""The images, which are almost empty, and the host folders that every container sees read-only to fill them."""

import hashlib
import io
import json
import os
import sys
import tarfile
from pathlib import Path

from . import registry, sandbox
from .host import HarnessError, require, run
from .layout import CHECKOUT, GCS_URL, HUB_IP, IMAGE, MOUNTS_VARIABLE, PATHWAYS_IMAGE, PAUSE_IMAGE, REGISTRY_PORT, STATE

_REGISTRY = STATE / "registry"
_ENVIRONMENT = (
    f"PATH={Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/usr/sbin",
    "LANG=C.UTF-8",
    f"STORAGE_EMULATOR_HOST={GCS_URL}",
    "NO_GCE_CHECK=true",
    "TPU_SKIP_MDS_QUERY=1",
)


def host_mounts() -> list[Path]:
    extra = [Path(path).absolute() for path in os.environ.get(MOUNTS_VARIABLE, "").split(os.pathsep) if path]
    for path in extra:
        if not path.exists():
            raise HarnessError(f"{MOUNTS_VARIABLE} names {path}, which does not exist. Create it or leave it out.")
    system = [Path("/usr"), Path("/etc/alternatives"), Path("/etc/ld.so.cache")]
    python = [Path(sys.base_prefix), Path(sys.base_prefix).resolve(), Path(sys.prefix)]
    paths = {*system, *python, CHECKOUT, *extra}
    return sorted(path for path in paths if paths.isdisjoint(path.parents))


def serve() -> None:
    push(IMAGE)
    # Not the virtual environment's Python: a pod's own /tmp would hide it in a checkout below /tmp.
    stand_in = [str(Path(sys.executable).resolve()), "-S", "/pathways_standin.py"]
    _publish(PATHWAYS_IMAGE, {"Env": _ENVIRONMENT, "Entrypoint": stand_in})
    # A pod's first container gets no host mounts, hence a static program.
    _publish(PAUSE_IMAGE, {"Entrypoint": ["/busybox", "sleep", "inf"]})
    sandbox.start("registry", sys.executable, "-I", registry.__file__, _REGISTRY, HUB_IP, str(REGISTRY_PORT))


def push(image: str, *variables: str) -> None:
    """Point a tag at a build of the usual image that has these further variables."""
    _publish(image, {"Env": [*_ENVIRONMENT, *variables], "Cmd": ["bash"], "WorkingDir": "/workspace"})


def _layer() -> bytes:
    files = {
        "busybox": Path(require("busybox", "Install busybox-static.")).read_bytes(),
        "pathways_standin.py": Path(__file__).with_name("pathways_standin.py").read_bytes(),
        "etc/passwd": b"root:x:0:0::/root:/bin/bash\n",
        "etc/group": b"root:x:0:\n",
    }
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:

        def add(name: str, kind: bytes, mode: int = 0o755, content: bytes = b"", link: str = "") -> None:
            entry = tarfile.TarInfo(name)
            entry.type, entry.mode, entry.size, entry.linkname = kind, mode, len(content), link
            tar.addfile(entry, io.BytesIO(content))

        for name, mode in {"etc": 0o755, "root": 0o755, "tmp": 0o1777, "workspace": 0o1777}.items():
            add(name, tarfile.DIRTYPE, mode)
        for name in ("bin", "sbin", "lib", "lib64"):
            add(name, tarfile.SYMTYPE, link=f"usr/{name}")
        for name, content in files.items():
            add(name, tarfile.REGTYPE, content=content)
    return buffer.getvalue()


def _publish(image: str, settings: dict[str, object]) -> None:
    name, tag = image.removeprefix("localhost/").split(":")
    repository, layer = _REGISTRY / "v2" / name, _layer()
    config = {
        "architecture": run("dpkg", "--print-architecture").strip(),
        "os": "linux",
        "config": settings,
        "rootfs": {"type": "layers", "diff_ids": [_digest(layer)]},
    }

    def store(kind: str, media_type: str, content: bytes) -> dict[str, object]:
        (repository / kind).mkdir(parents=True, exist_ok=True)
        (repository / kind / _digest(content)).write_bytes(content)
        return {"mediaType": media_type, "digest": _digest(content), "size": len(content)}

    manifest = {
        "schemaVersion": 2,
        "mediaType": registry.MANIFEST_TYPE,
        "config": store("blobs", "application/vnd.oci.image.config.v1+json", json.dumps(config).encode()),
        "layers": [store("blobs", "application/vnd.oci.image.layer.v1.tar", layer)],
    }
    stored = store("manifests", registry.MANIFEST_TYPE, json.dumps(manifest).encode())
    (repository / "manifests" / tag).unlink(missing_ok=True)
    (repository / "manifests" / tag).symlink_to(str(stored["digest"]))


def _digest(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"
