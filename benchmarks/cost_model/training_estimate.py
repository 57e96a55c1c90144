"""The estimate of one training: size, memory, time and cost."""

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
    """In the price's currency; None without a price."""


@dataclass(frozen=True)
class Estimate:
    training: Training
    memory: Memory
    expected: StepTime
    ideal: StepTime
    """With every efficiency at 1: the same work at peak rates, overlapped wherever there is compute to hide behind."""
    error_band: float
    executed_flops_per_chip: float
    """In one step on the busiest chip, with recomputation and padding."""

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
        """Of one step on all chips, without recomputation. Attention is not halved for its mask, as in papers."""
        return self._flops(causal=False)

    @property
    def causal_flops(self) -> float:
        """Like `model_flops`, but attention counts only where its mask lets it look."""
        return self._flops(causal=True)

    def _flops(self, causal: bool) -> float:
        model = self.training.architecture
        keys = model.attended_keys(self.training.seq_len, causal=causal)
        return model.flops_per_token(keys) * self.training.tokens_per_step

    @property
    def mfu(self) -> float:
        """`model_flops` over what the chips could do at their bf16 peak in the expected time."""
        return self.model_flops / (
            self.step_time_s * self.training.layout.chips * self.training.chip.bf16_tflops * 1e12
        )

    @property
    def causal_mfu(self) -> float:
        return self.mfu * self.causal_flops / self.model_flops

    @property
    def tokens_per_s_per_chip(self) -> float:
        return self.training.tokens_per_step / (self.step_time_s * self.training.layout.chips)

    @property
    def notes(self) -> tuple[Note, ...]:
        """What was assumed or left out."""
        training, layout, chip = self.training, self.training.layout, self.training.chip
        notes = [*training.notes, *(f"not modelled: {part}" for part in training.architecture.not_modelled)]
        if layout.pipeline > 1 and (layout.fsdp > 1 or (layout.zero_stage == 3 and layout.data > 1)):
            notes.append("each pipeline stage gathers its sharded weights once a step, not for every microbatch")
        if layout.slices > 1 and chip.scale_out_gbit_per_s is None:
            notes.append(f"{chip.name} is assumed to have {UNPUBLISHED_SCALE_OUT_GBIT_PER_S} Gbit/s between slices")
        return tuple(notes)

    def budget(self, tokens: float, price_per_chip_hour: float | None = None, *, ideal: bool = False) -> Budget:
        """What training on this many tokens takes, without restarts, checkpoints or evaluation."""
        steps = int(-(-require_positive("the token budget", tokens) // self.training.tokens_per_step))
        hours = steps * (self.ideal if ideal else self.expected).total / 3600
        chip_hours, price = hours * self.training.layout.chips, price_per_chip_hour
        cost = None if price is None else chip_hours * (price and require_positive("the price per chip-hour", price))
        return Budget(steps, hours / 24, chip_hours, cost)


def estimate(training: Training, efficiencies: Efficiencies | None = None) -> Estimate:
    """`efficiencies` replaces the calibrated constants of the chip's family."""
    work = work_of(training)
    expected = step_time_of(work, efficiencies or efficiencies_of(training.chip))
    band = error_band_of(training.chip)
    return Estimate(training, memory_of(training), expected, step_time_of(work, IDEAL), band, work.flops)
