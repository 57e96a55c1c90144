"""Estimate one training: its size, memory, time and cost."""

from dataclasses import dataclass

from benchmarks.cost_model.efficiencies import IDEAL, Efficiencies, efficiencies_of, error_band_of
from benchmarks.cost_model.errors import require_positive
from benchmarks.cost_model.memory import Memory, memory_of
from benchmarks.cost_model.network import UNPUBLISHED_SCALE_OUT_GBIT_PER_S
from benchmarks.cost_model.notes import Note
from benchmarks.cost_model.step_time import StepTime, step_time_of
from benchmarks.cost_model.step_work import work_of
from benchmarks.cost_model.training import Training


@dataclass(frozen=True)
class Budget:
    steps: int
    days: float
    chip_hours: float
    cost: float | None
    """The cost is in the price's currency. It is None without a price."""


@dataclass(frozen=True)
class Estimate:
    training: Training
    memory: Memory
    expected: StepTime
    ideal: StepTime
    """The time with every efficiency at 1: the same work at peak rates, with transfers hidden behind compute."""
    error_band: float
    executed_flops_per_chip: float
    """The FLOPs of one step on the busiest chip, with recomputation and padding."""

    @property
    def parameters(self) -> int:
        return self.training.architecture.parameters

    @property
    def step_time_s(self) -> float:
        return self.expected.total

    @property
    def step_time_range_s(self) -> tuple[float, float]:
        low = max(self.step_time_s / (1 + self.error_band), self.ideal.total)
        return low, self.step_time_s * (1 + self.error_band)

    @property
    def model_flops(self) -> float:
        """The FLOPs of one step on all chips, without recomputation. As in papers, masked attention counts too."""
        return self._flops(causal=False)

    @property
    def causal_flops(self) -> float:
        """The same as `model_flops`, but without the part of attention that is masked."""
        return self._flops(causal=True)

    def _flops(self, causal: bool) -> float:
        model = self.training.architecture
        return model.flops_per_token(self.training.seq_len, causal=causal) * self.training.tokens_per_step

    @property
    def mfu(self) -> float:
        """`model_flops` divided by what the chips could do at their bf16 peak in the expected time."""
        peak_flops = self.step_time_s * self.training.layout.chips * self.training.chip.bf16_tflops * 1e12
        return self.model_flops / peak_flops

    @property
    def causal_mfu(self) -> float:
        return self.mfu * self.causal_flops / self.model_flops

    @property
    def tokens_per_s_per_chip(self) -> float:
        return self.training.tokens_per_step / (self.step_time_s * self.training.layout.chips)

    @property
    def notes(self) -> tuple[Note, ...]:
        """What was assumed or left out."""
        layout = self.training.layout
        chip = self.training.chip
        notes = list(self.training.notes)
        notes += [f"not modelled: {part}" for part in self.training.architecture.not_modelled]
        untested = _untested_parts(self.training)
        if untested:
            notes.append(f"no calibrated run has {' or '.join(untested)}, so the range is twice as wide")
        shards_weights = layout.fsdp > 1 or (layout.zero_stage == 3 and layout.data > 1)
        if layout.pipeline > 1 and shards_weights:
            notes.append("each pipeline stage gathers its sharded weights once a step, not for every microbatch")
        if layout.slices > 1 and chip.scale_out_gbit_per_s is None:
            notes.append(f"{chip.name} is assumed to have {UNPUBLISHED_SCALE_OUT_GBIT_PER_S} Gbit/s between slices")
        if chip.links_span_hosts and layout.chips > chip.chips_per_host:
            notes.append(f"not modelled: the fast links that can join {chip.name} hosts, in place of the network")
        return tuple(notes)

    def budget(self, tokens: float, price_per_chip_hour: float | None = None, *, ideal: bool = False) -> Budget:
        """Return what training on this many tokens takes, without restarts, checkpoints or evaluation."""
        whole_steps, tokens_left = divmod(require_positive("the token budget", tokens), self.training.tokens_per_step)
        steps = int(whole_steps + 1 if tokens_left else whole_steps)
        step_time = self.ideal if ideal else self.expected
        hours = steps * step_time.total / 3600
        chip_hours = hours * self.training.layout.chips
        cost = None
        if price_per_chip_hour == 0:
            cost = 0.0
        elif price_per_chip_hour is not None:
            cost = chip_hours * require_positive("the price per chip-hour", price_per_chip_hour)
        return Budget(steps, hours / 24, chip_hours, cost)


def estimate(training: Training, efficiencies: Efficiencies | None = None) -> Estimate:
    """Return the training's estimate. `efficiencies` replaces the calibrated constants of the chip's family."""
    work = work_of(training)
    return Estimate(
        training,
        memory_of(training),
        expected=step_time_of(work, efficiencies or efficiencies_of(training.chip)),
        ideal=step_time_of(work, IDEAL),
        error_band=error_band_of(training.chip) * (2 if _untested_parts(training) else 1),
        executed_flops_per_chip=work.flops,
    )


def _untested_parts(training: Training) -> list[str]:
    """Return the parts of the training that can take much of a step, and whose constants are only assumed."""
    model = training.architecture
    parts = []
    if model.expert_share and training.dispatch == "sorted":
        parts.append("experts that sort their tokens")
    if model.linear:
        parts.append("linear attention")
    if training.numerics.precision == "int8":
        parts.append("int8")
    return parts
