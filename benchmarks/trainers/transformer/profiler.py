"""Take a profile of some steps with JAX's profiler."""

import jax

from .config import Config


class Profiler:
    """It counts to the profile from the step at which the trainer starts or resumes."""

    def __init__(self, config: Config, starting_step: int) -> None:
        first = starting_step + config.profile_first_step
        self._steps = range(first, first + config.profile_steps)
        # JAX names the file after the host, and the processes of a local run share one.
        self._folder = f"{config.output_dir}/profile/process-{jax.process_index()}"
        self._is_on = False

    def before(self, step: int) -> None:
        if step in self._steps and not self._is_on:
            options = jax.profiler.ProfileOptions()
            options.python_tracer_level = 0  # Tracing every call of Python would slow the steps down.
            jax.profiler.start_trace(self._folder, profiler_options=options)
            self._is_on = True

    def after(self, step: int) -> None:
        if step + 1 not in self._steps:
            self.stop()

    def stop(self) -> None:
        """Write the profile, if one is being taken."""
        if self._is_on:
            self._is_on = False
            jax.profiler.stop_trace()
