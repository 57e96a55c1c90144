"""The recipe keys that take a profile, and that name the files which a trial writes."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, Discriminator, Field, Tag

from runner.settings import Count, Positive, Section, Switch, Text


class Profile(Section):
    first_step: Count = 5
    """The first step to profile."""
    steps: Positive = 3
    """The number of steps to profile."""


def _form(value: Any) -> str:
    return "(long)" if isinstance(value, dict | Profile) else "(short)"


ProfileSetting = Annotated[Annotated[Switch, Tag("(short)")] | Annotated[Profile, Tag("(long)")], Discriminator(_form)]


def window_of(setting: bool | Profile | None) -> Profile | None:
    """Return the steps that a value of `profile` asks for, or None if it asks for no profile."""
    if isinstance(setting, Profile):
        return setting
    return Profile() if setting else None


def _plain_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,62}", name, re.ASCII):
        raise ValueError("An artifact's name has at most 63 letters, digits, dashes and underscores")
    return name


def _glob_below_the_folder(glob: str) -> str:
    advice = "Give a glob below the trial's output folder, such as profile/**/*.xplane.pb"
    if "{output_dir}" in glob:
        raise ValueError(f"The glob starts in {{output_dir}} already, so leave that out. {advice}")
    if glob.startswith(("/", "~")) or "://" in glob:
        raise ValueError(f"This is a full address. {advice}, and set `output_dir` to choose that folder")
    if ".." in glob.split("/"):
        raise ValueError(f"With `..`, it could match the files of another trial. {advice}")
    parts = [part for part in glob.split("/") if part not in ("", ".")]
    if not parts or glob.endswith("/"):
        raise ValueError("This names a folder, and artifacts are files. End it with ** for all the files below")
    if not glob.isprintable():
        raise ValueError(f"It holds a control code. {advice}")
    return "/".join(parts)


ArtifactName = Annotated[str, AfterValidator(_plain_name)]
ArtifactGlob = Annotated[Text, AfterValidator(_glob_below_the_folder)]


class ArtifactKeys(Section):
    artifacts: dict[ArtifactName, ArtifactGlob | None] = Field(default_factory=dict)
    """Globs below a trial's output folder, by name. The store keeps the address and size of each file that matches."""
    profile: ProfileSetting | None = None
    """true or {first_step, steps} takes a profile, and names its files. Profiled steps are not timed."""
