"""Find what would keep `compile_cache` from working, and what it would hide. JAX itself only warns, and goes on."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.listener import Listener
from benchmarks.planning.compile_cache import (
    FOLDER_VARIABLE,
    has_cold_pathways_cache,
    jax_cache_of,
    pathways_scratch_of,
    volume_holding,
)
from benchmarks.spec.recipe import Settings
from benchmarks.spec.variant import Variant, target_of
from benchmarks.trainers.base import process_count
from benchmarks.trainers.registry import trainer_of


def compile_cache_warnings(variant: Variant) -> Iterator[str]:
    settings = variant.settings
    if not settings.compile_cache:
        return
    if target_of(settings).pathways:
        yield from _under_pathways(settings)
        return
    folder = jax_cache_of(settings)
    if folder is None:
        yield f"`compile_cache` has no effect here. {trainer_of(variant).why_no_compile_cache(settings)}"
        return
    yield from _about_the_place(folder, variant)
    yield from _about_other_settings(variant)
    yield from _about_the_results(variant)


def check_cache_buckets(variants: Sequence[Variant], listener: Listener) -> None:
    """Refuse a cache in a bucket that is missing. The output buckets have been checked already."""
    buckets: set[str] = set()
    for variant in variants:
        settings = variant.settings
        cache = pathways_scratch_of(settings) if target_of(settings).pathways else jax_cache_of(settings)
        buckets.add(_bucket_of(cache))
    buckets -= {"", *(_bucket_of(variant.settings.output_dir) for variant in variants)}
    for bucket in sorted(buckets):
        from benchmarks.checks.bucket import require_cache_bucket

        require_cache_bucket(bucket, variants[0].settings.cluster.project, listener)


def _bucket_of(folder: str | None) -> str:
    if folder and folder.startswith("gs://"):
        return folder.split("/")[2]
    return ""


def _under_pathways(settings: Settings) -> Iterator[str]:
    if has_cold_pathways_cache(settings):
        yield (
            "`compile_cache` saves no compile under Pathways, since each trial gets an empty cache. To share one, set "
            "`pathways.cold_cache: false`."
        )
    elif settings.pathways.scratch:
        yield "`compile_cache` has no effect under Pathways, which keeps its cache in `pathways.scratch`."
    elif not pathways_scratch_of(settings):
        yield "`compile_cache` has no effect under Pathways, whose cache must be in a bucket. Give gs://BUCKET/FOLDER."


def _about_the_place(folder: str, variant: Variant) -> Iterator[str]:
    from benchmarks.checks.compiler import runs_on_this_machine

    settings = variant.settings
    if folder.startswith("gs://"):
        if runs_on_this_machine(settings) and not trainer_of(variant).runs_users_command:
            yield from _about_packages_for_buckets(variant)
    elif settings.cluster.is_named:
        yield from _about_a_pods_folder(folder, settings)
    elif runs_on_this_machine(settings) and not _is_writable_folder(Path(folder)):
        yield f"compile_cache: {folder} is not a folder that you can write to, so nothing will be kept. Give another."


def _about_packages_for_buckets(variant: Variant) -> Iterator[str]:
    from xla_flags import FlagError
    from xla_flags.compilers.pythons import find_python

    try:
        python = find_python(variant.settings.python)
    except FlagError:
        return  # The launch itself reports a Python that is not there.
    if not (python.package("etils") and (python.package("gcsfs") or python.package("tensorflow"))):
        yield (
            f"JAX cannot use a cache in a bucket with {python.executable}, so every trial will compile. Install "
            "`etils[epath-gcs]` there, or give `compile_cache` a folder."
        )


def _about_a_pods_folder(folder: str, settings: Settings) -> Iterator[str]:
    volume = volume_holding(folder, settings)
    if volume is None:
        yield (
            f"compile_cache: {folder} is in none of `cluster.volumes`. Unless something else mounts it, it dies with "
            "the pod, and every trial compiles. Give gs://BUCKET/FOLDER, or mount a volume there."
        )
    elif volume.read_only:
        yield f"compile_cache: {folder} is on a read-only volume, so no trial can add its program."
    elif volume.host_path:
        yield (
            f"compile_cache: {folder} is on the node's own disk, and only the first host writes to it. Every other "
            "node still compiles. Give gs://BUCKET/FOLDER, or a volume that all the hosts share."
        )


def _is_writable_folder(folder: Path) -> bool:
    """JAX makes the folder, so the nearest part of it that exists decides."""
    nearest = next(part for part in (folder, *folder.parents) if os.path.lexists(part))
    return nearest.is_dir() and os.access(nearest, os.W_OK)


def _about_other_settings(variant: Variant) -> Iterator[str]:
    settings = variant.settings
    if variant.accelerator.platform == "cpu" and process_count(settings) > 1:
        yield (
            "On CPU, JAX keeps only the first process's program in `compile_cache`. The other processes still compile, "
            "so a trial starts little sooner."
        )
    param = trainer_of(variant).compile_cache_param
    if param and settings.params.get(param) == "":
        yield f"`compile_cache` takes the place of the empty params.{param}, and so turns the cache on."
    if any(f"{FOLDER_VARIABLE}=" in text for text in (*(settings.command or ()), *settings.setup)):
        yield f"The command or `setup` sets {FOLDER_VARIABLE}, which takes the place of `compile_cache`."
    if any(flag.name == "xla_dump_to" for flag in variant.flags.flags):
        yield "A trial that hits `compile_cache` compiles nothing, so --xla_dump_to gets no dump from it."


def _about_the_results(variant: Variant) -> Iterator[str]:
    if variant.settings.compare_by == "first_step":
        yield (
            "With `compile_cache`, a variant's first trial compiles and its later ones do not, so `first_step` mixes "
            "the two. Leave the cache out to compare cold starts, or run twice to compare warm ones."
        )
    elif variant.accelerator.platform == "gpu":
        yield (
            "On GPU, `compile_cache` keeps one outcome of XLA's autotuning for all of a variant's trials. The interval "
            "then leaves out how autotuning varies, so confirm a small difference without the cache."
        )
