"""The recipe key that keeps compiled programs between trials."""

import re
from typing import Annotated

from pydantic import AfterValidator

from runner.settings import Section, Text


def _bucket_or_folder(text: str) -> str:
    if "{output_dir}" in text:
        raise ValueError("With {output_dir}, each trial would have an empty cache. Give a folder that they can share")
    if "://" in text and not re.fullmatch(r"gs://[a-z0-9][a-z0-9._-]+[a-z0-9](/.*)?", text):
        raise ValueError("Give gs://BUCKET/FOLDER, or a folder. For other storage, mount it and give that folder")
    return text.rstrip("/") or text


class CompileCacheKeys(Section):
    compile_cache: Annotated[Text, AfterValidator(_bucket_or_folder)] | None = None
    """gs://BUCKET/FOLDER or a folder, where JAX keeps compiled programs, so that a variant's repeats do not compile."""
