"""The `maxtext` section of a recipe."""

from benchmarks.spec.keys.artifacts import ProfileSetting
from runner.settings import Section, Switch, Text

MODULE = "maxtext.trainers.pre_train.train"
OLD_MODULE = "MaxText.train"
# A checkout has this file, and an installed package maps the path to its own copy.
BASE_CONFIG = "src/maxtext/configs/base.yml"
OLD_BASE_CONFIG = "MaxText/configs/base.yml"


class MaxTextOptions(Section):
    module: Text = MODULE
    """The entry module. The default also stands for an older release's MaxText.train, where only that is found."""
    base_config: Text | None = None
    """The path of a YAML file on the machine where the trainer runs. The default is MaxText's own base.yml."""
    hlo_dump: Switch = False
    """Save the training step's HLO in the trial's output folder."""
    profile: ProfileSetting | None = None
    """true or {first_step, steps} takes a profile, and false turns the model's off. Profiled steps are not timed."""

    @property
    def is_old_module(self) -> bool:
        """The module is from before MaxText 0.2.0, which renamed the package."""
        return self.module.startswith("MaxText.")

    @property
    def config_path(self) -> str:
        if self.base_config:
            return self.base_config
        return OLD_BASE_CONFIG if self.is_old_module else BASE_CONFIG
