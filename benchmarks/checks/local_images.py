"""Tell an image that exists only on the user's machine, and say how to push it."""

import re

from benchmarks.errors import InputError
from benchmarks.listener import Listener
from benchmarks.planning.plan import Plan
from benchmarks.spec.recipe import Settings

_BARE_NAME = re.compile(r"(?P<name>[a-z0-9][a-z0-9._-]*)(:(?P<tag>\w[\w.-]*))?", re.ASCII)


def bare_name(image: str) -> str | None:
    """Return the name of an image that has no registry and no owner. A cluster asks Docker Hub for such an image."""
    match = _BARE_NAME.fullmatch(image)
    return match["name"] if match else None


def is_local_only(image: str) -> bool:
    """MaxText's and MaxDiffusion's build scripts put an underscore in a bare name, unlike Docker's official images."""
    return "_" in (bare_name(image) or "")


def how_to_push(image: str, project: str | None, image_option: str) -> str:
    """Return the commands that push a local image to the registry that xpk uses."""
    project_path = (project or "PROJECT").replace(":", "/")  # A project of a domain is spelt DOMAIN:NAME.
    address = f"gcr.io/{project_path}/{image}"
    return (
        f"Push it once, to this or any registry that the cluster can read, and give {address} as {image_option}:\n"
        f"  docker tag {image} {address}\n"
        f"  docker push {address}"
    )


def check_images_are_pushed(plan: Plan, image_option: str, listener: Listener, *, dry_run: bool) -> None:
    """Refuse an image that no cluster could pull. A dry run only warns, and a run on this machine uses no image."""
    problems: dict[str, None] = {}
    for variant in plan.variants:
        settings = variant.settings
        image = settings.image or ""
        uses_the_image = dry_run or settings.cluster.is_named
        if uses_the_image and is_local_only(image) and not _may_be_on_the_nodes(settings):
            advice = how_to_push(image, settings.cluster.project, image_option)
            problems[f"{image} is on your machine alone, and slicebench builds and pushes no images. {advice}"] = None
    if problems and not dry_run:
        raise InputError(*problems)
    for problem in problems:
        listener.warn(problem)


def _may_be_on_the_nodes(settings: Settings) -> bool:
    """Whoever loads an image onto the nodes by hand also sets its pull policy."""
    spec = settings.cluster.pod_patch.get("trainer", {}).get("spec")
    containers = spec.get("containers") if isinstance(spec, dict) else None
    if not isinstance(containers, list):
        return False
    policies = [container.get("imagePullPolicy") for container in containers if isinstance(container, dict)]
    return "Never" in policies or "IfNotPresent" in policies
