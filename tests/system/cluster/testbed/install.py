"""The programs that the cluster is made of, at pinned versions. All but Debian's are cached outside the checkout."""

import json
import platform
import shutil
from dataclasses import dataclass
from pathlib import Path

from .host import HarnessError, as_root, locked, require, run, say
from .layout import CACHE

CONDA_PACKAGES = {
    "kubernetes-server": "1.34.3",
    "kubernetes-node": "1.34.3",
    "kubernetes-client": "1.34.3",
    "etcd": "3.4.16",
    "coredns": "1.8.4",
}
CONDA_PREFIX = CACHE / "-".join(["conda", *CONDA_PACKAGES.values()])
BIN = CONDA_PREFIX / "bin"

# Upstream versions in Debian 12, whose archive drops a revision once a security update replaces it.
# Another release offers one version of each, and we take that.
DEBIAN_RELEASE = "bookworm"
DEBIAN_PACKAGES = {
    "containerd": "1.6.20*",
    "runc": "1.1.5*",
    "containernetworking-plugins": "1.1.1*",
    "busybox-static": "1:1.35.0*",
    "iproute2": "6.1.0*",
    "openssl": "3.0.*",
}
CNI_PLUGINS = Path("/usr/lib/cni")


@dataclass(frozen=True)
class GoTool:
    name: str
    module: str
    version: str
    package: str = ""

    @property
    def folder(self) -> Path:
        return CACHE / f"{self.name}-{self.version}"

    @property
    def program(self) -> Path:
        return self.folder / self.name

    @property
    def manifests(self) -> Path:
        """The module's CRDs and webhooks, if it has any."""
        return self.folder / "manifests"

    def install(self) -> Path:
        with locked(CACHE / f"{self.name}.lock"):
            if not self.folder.exists():
                self._build()
        return self.program

    def _build(self) -> None:
        go = require("go", f"Install Go, which builds {self.name}.")
        say(f"building {self.name} {self.version}, which takes minutes the first time")
        partial = CACHE / f"{self.name}.partial"
        shutil.rmtree(partial, ignore_errors=True)
        target = f"{self.module}{self.package}@{self.version}"
        run(go, "install", "-ldflags=-s -w", target, env={"GOBIN": str(partial), "CGO_ENABLED": "0"})
        source = json.loads(run(go, "mod", "download", "-json", f"{self.module}@{self.version}"))["Dir"]
        components = Path(source, "config", "components")
        for manifest in [*components.glob("crd/bases/*.yaml"), *components.glob("webhook/manifests.yaml")]:
            copy = partial / self.manifests.name / manifest.relative_to(components)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(manifest, copy)
        partial.rename(self.folder)


JOBSET = GoTool("jobset", "sigs.k8s.io/jobset", "v0.12.0")
KUEUE = GoTool("kueue", "sigs.k8s.io/kueue", "v0.17.0", "/cmd/kueue")
FAKE_GCS = GoTool("fake-gcs-server", "github.com/fsouza/fake-gcs-server", "v1.56.1")
GO_TOOLS = {tool.name: tool for tool in (JOBSET, KUEUE, FAKE_GCS)}


def install_all() -> None:
    _install_debian_packages()
    _install_conda_packages()
    for tool in GO_TOOLS.values():
        tool.install()


def _install_debian_packages() -> None:
    require("apt-get", "The test cluster runs on Debian or Ubuntu.")
    missing = [package for package in DEBIAN_PACKAGES if not _is_installed(package)]
    if not missing:
        return
    if platform.freedesktop_os_release().get("VERSION_CODENAME") == DEBIAN_RELEASE:
        missing = [f"{package}={DEBIAN_PACKAGES[package]}" for package in missing]
    say(f"installing {' '.join(missing)}")
    apt = as_root("env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qy", "-o", "DPkg::Lock::Timeout=300")
    run(*apt, "update")
    run(*apt, "install", "--no-install-recommends", *missing)


def _is_installed(package: str) -> bool:
    # Docker brings its own containerd and runc, and installing Debian's would remove them.
    if package in ("containerd", "runc") and shutil.which(package):
        return True
    try:
        return run("dpkg-query", "--show", "--showformat=${db:Status-Status}", package) == "installed"
    except HarnessError:
        return False


def _install_conda_packages() -> None:
    complete = CONDA_PREFIX / "complete"
    with locked(CACHE / "conda.lock"):
        if complete.exists():
            return
        micromamba = require("micromamba", "Install it: Kubernetes, etcd and CoreDNS come from conda-forge.")
        packages = [f"{name}={version}" for name, version in CONDA_PACKAGES.items()]
        say(f"installing {' '.join(packages)}")
        shutil.rmtree(CONDA_PREFIX, ignore_errors=True)
        run(micromamba, "create", "-qy", "-p", CONDA_PREFIX, "--override-channels", "-c", "conda-forge", *packages)
        complete.touch()
