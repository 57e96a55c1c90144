"""This strategy is `flags ablate` with `repeats: auto`. It has three stages:

1. The screen is round 1, with one trial of each variant.
2. The variants that seem to matter get fresh rounds. Only those enter a verdict, since the screen picked them.
3. The other parts are left out together, to find those that stand in for one another.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from benchmarks.experiments.ablation_answer import ablation_conclusion
from benchmarks.experiments.confirmation import Confirmation, rounds_to_expect
from benchmarks.experiments.effects import effect_of
from benchmarks.experiments.replay import Pending
from benchmarks.experiments.rounds import Rounds, with_all_later_rounds
from benchmarks.experiments.stand_ins import Cell, StandInSearch, most_trials_of_a_search
from benchmarks.experiments.subsets import Positions
from benchmarks.experiments.suspects import read_screen, seems_not_to_matter
from benchmarks.experiments.together import Group, GroupResult, showed_no_effect, without_together
from benchmarks.experiments.trials import outcomes_of
from benchmarks.experiments.wording import borrowing_statements
from benchmarks.loop.conclusion import Conclusion, Effect, Statement
from benchmarks.loop.strategy import Strategy
from benchmarks.measure.outcomes import Key, Outcomes
from benchmarks.planning.trials import Trial, in_rounds
from benchmarks.spec.variant import Variant
from benchmarks.store.records import Experiment, Past, RunRecord
from benchmarks.verdicts.compare import Comparison, VariantTrials, compare
from benchmarks.verdicts.noise import Scatter

_SCREEN = range(1, 2)
_FALSE_VERDICT_RATE_OF_SINGLES = 0.04
_FALSE_VERDICT_RATE_OF_GROUPS = 0.01
_ORDER_BY_CHANGE_OF_PROGRAM = {True: 1, None: 2, False: 3}
_ONLY_SCREENED = "It had one trial, which can point to an effect but gives no verdict."


@dataclass
class _Stages:
    """How far the ablation has come."""

    rounds: Rounds
    suspects: list[str] = field(default_factory=list)
    threshold: float | None = None
    """The largest change that the screen let pass. It is None until the screen is over."""
    confirmation: Confirmation | None = None
    searches: dict[str, StandInSearch] = field(default_factory=dict)
    """The search of each cell that has begun one, by the name of its full set."""
    pending: list[Trial] = field(default_factory=list)


class ScreenedAblation(Strategy):
    """This strategy tries each part once, and spends repeats only on those that seem to matter."""

    adaptive = True
    tracked = False
    borrows_noise = True
    asks_for_every_retry = False
    amendable = ("changes_program",)

    def __init__(self, record: RunRecord) -> None:
        super().__init__(record)
        self._cells = []
        for full in record.variants:
            if not full.baseline:
                self._cells.append(
                    Cell(full, [variant for variant in record.variants if variant.baseline == full.name])
                )

    @property
    def gives_up(self) -> bool:
        return True

    def earlier_experiment(self) -> Experiment:
        return Experiment(kind="ablate", options={"left_out": self.options["left_out"], "sequential": True})

    def known_trials(self, outcomes: Outcomes) -> list[Trial]:
        return self._stages(outcomes).pending

    def most_trials(self) -> int:
        searches = sum(most_trials_of_a_search(len(cell.singles), self.record.repeats) for cell in self._cells)
        return len(self.record.variants) * (1 + self.record.repeats) + searches

    def expected_trials(self, noise: float) -> int:
        """This supposes that a tenth of the parts matter, and that none stands in for another."""
        trials = len(self.record.variants)
        for cell in self._cells:
            degrees = self.record.past.get(cell.full.kind_of_trial, Past()).degrees_of_freedom + len(cell.singles) // 2
            rounds = min(rounds_to_expect(noise, degrees, self.rules(0.01), self.record.repeats), 8)
            trials += (len(cell.singles) // 10 + 2) * rounds
            if len(cell.singles) > 2:
                trials += 2 * min(rounds, 4)
        return trials

    def to_retry(self, outcomes: Outcomes, variants: Mapping[str, Variant]) -> set[Key]:
        failed = {key for key, trial in outcomes.items() if trial.state != "succeeded"}
        with_partners = {key for key in super().to_retry(outcomes, variants) if key[1] not in _SCREEN}
        return with_all_later_rounds(failed | with_partners, outcomes)

    def comparisons(self, sides: Mapping[str, VariantTrials]) -> dict[str, Comparison]:
        return self._comparisons(self._stages(outcomes_of(sides.values())))

    def conclusion(self, outcomes: Outcomes, comparisons: Mapping[str, Comparison]) -> Conclusion:
        stages = self._stages(outcomes)
        effects: list[Effect] = []
        results: list[GroupResult] = []
        for cell in self._cells:
            effects_of_cell = [self._effect(single, cell.full, stages, comparisons) for single in cell.singles]
            effects += effects_of_cell
            results += self._group_results(cell, effects_of_cell, stages)
        notes = [*_screen_statements(effects, stages), *borrowing_statements(comparisons)]
        return ablation_conclusion(self.record, outcomes, effects, results, notes)

    def _stages(self, outcomes: Outcomes) -> _Stages:
        stages = _Stages(Rounds(self, outcomes))
        try:
            self._screen(stages)
            self._confirm(stages)
            self._search_for_stand_ins(stages)
        except Pending as pending:
            stages.pending = pending.trials
        return stages

    def _screen(self, stages: _Stages) -> None:
        rounds = stages.rounds
        trials = in_rounds(self.record.id, self.record.variants, _SCREEN)
        rounds.run_in_order(sorted(trials, key=lambda trial: self._turn_of(trial.variant)))
        for full, singles in self._cells:
            sides = [rounds.side(single) for single in singles]
            screened = read_screen(sides, rounds.side(full), self.rules(_FALSE_VERDICT_RATE_OF_SINGLES))
            stages.suspects += screened.suspects
            stages.threshold = max(stages.threshold or 0, screened.threshold)
            kind = full.kind_of_trial
            rounds.screens[kind] = Scatter.pooled([rounds.screens.get(kind, Scatter()), screened.scatter])

    def _turn_of(self, variant: Variant) -> int:
        """If a budget cuts the screen short, the full sets and the likeliest parts have had their trials."""
        if not variant.baseline:
            return 0
        return _ORDER_BY_CHANGE_OF_PROGRAM[self.options["changes_program"].get(variant.name)]

    def _confirm(self, stages: _Stages) -> None:
        rules = self.rules(_FALSE_VERDICT_RATE_OF_SINGLES)
        pairs = []
        for full, singles in self._cells:
            pairs += [(single, full) for single in singles if single.name in stages.suspects]

        def is_futile(side: VariantTrials, full: VariantTrials) -> bool:
            if not (side.measured and full.measured):
                return True  # Whether the part breaks the run or mends it, three trials have shown that.
            return seems_not_to_matter(stages.rounds.side(side.variant), stages.rounds.side(full.variant), rules)

        stages.confirmation = Confirmation(stages.rounds, pairs, rules, self.record.repeats, is_futile)
        stages.confirmation.run()

    def _search_for_stand_ins(self, stages: _Stages) -> None:
        rules = self.rules(_FALSE_VERDICT_RATE_OF_GROUPS / len(self._cells))
        comparisons = self._comparisons(stages)
        for cell in self._cells:
            effects = [self._effect(single, cell.full, stages, comparisons) for single in cell.singles]
            search = StandInSearch(stages.rounds, cell, rules)
            stages.searches[cell.full.name] = search
            search.run(self._those_with_no_effect(effects, stages))

    def _those_with_no_effect(self, effects: list[Effect], stages: _Stages) -> Positions:
        positions = []
        for position, effect in enumerate(effects):
            if effect.variant not in stages.suspects:
                has_no_effect = effect.ratio is not None
            elif effect.ci95[0] is None:
                has_no_effect = bool(effect.ratio) and not (effect.failed_trials or effect.loss_departs)
            else:
                has_no_effect = showed_no_effect(effect, self.record.margin)
            if has_no_effect:
                positions.append(position)
        return tuple(positions)

    def _comparisons(self, stages: _Stages) -> dict[str, Comparison]:
        """Return each variant's comparison from the latest stage in which it has trials."""
        rounds = stages.rounds
        confirmed = stages.confirmation.comparisons() if stages.confirmation else {}
        comparisons = {}
        for full, singles in self._cells:
            for single in singles:
                if single.name in confirmed and len(rounds.side(single).trials) > 1:
                    comparisons[single.name] = confirmed[single.name]
                    continue
                screened = compare(rounds.side(single, _SCREEN), rounds.side(full, _SCREEN), self.rules(1))
                hint = _ONLY_SCREENED if screened.ratio else screened.hint
                comparisons[single.name] = screened.model_copy(update={"hint": hint})
        for search in stages.searches.values():
            comparisons |= {test.variant.name: test.comparison for test in search.tests if test.is_finished}
        return comparisons

    def _effect(self, single: Variant, full: Variant, stages: _Stages, comparisons: Mapping[str, Comparison]) -> Effect:
        side = stages.rounds.side(single)
        comparison = comparisons[single.name]
        effect = effect_of(self.options["left_out"][single.name], side, stages.rounds.side(full), comparison)
        fresh_trials = 0
        if stages.confirmation and single.name in stages.suspects:
            fresh_trials = len(stages.rounds.side(single, stages.confirmation.numbers).trials)
        changes = {
            "screened": bool(side.trials) and not fresh_trials and comparison.ci95[0] is None,
            "changes_program": self.options["changes_program"].get(single.name),
        }
        if changes["screened"]:  # One failure may be chance.
            changes |= {"breaks": False, "mends": False}
        return effect.model_copy(update=changes)

    def _group_results(self, cell: Cell, effects: list[Effect], stages: _Stages) -> list[GroupResult]:
        def group_at(positions: Positions) -> Group:
            variant = without_together(cell.full, {position: cell.singles[position] for position in positions})
            members = [effects[position] for position in positions]
            return Group(cell.full, variant, members, tuple(position + 1 for position in positions))

        search = stages.searches.get(cell.full.name)
        if search is None:
            untested = self._those_with_no_effect(effects, stages) if stages.threshold is not None else ()
            untested = tuple(position for position in untested if effects[position].variant not in stages.suspects)
            return [GroupResult(group_at(untested), None)] if len(untested) > 1 else []
        results = []
        for test in search.tests:
            if len(test.positions) == 1:
                continue  # That is the effect of a single part, and is listed with the others.
            group = group_at(test.positions)
            effect = None
            if test.is_finished:
                sides = [
                    stages.rounds.side(variant, test.confirmation.numbers) for variant in (test.variant, cell.full)
                ]
                effect = effect_of(group.part, sides[0], sides[1], test.comparison)
            kept = tuple(effects[position].left_out for position in test.kept)
            results.append(GroupResult(group, effect, is_narrowed=test.is_narrowed, kept=kept))
        if len(search.untested) > 1:
            results.append(GroupResult(group_at(search.untested), None))
        return results


def _screen_statements(effects: list[Effect], stages: _Stages) -> list[Statement]:
    """Say what the screen could not tell."""
    screened = [effect for effect in effects if effect.screened and effect.ratio]
    unconfirmed = [effect for effect in screened if stages.threshold is None or effect.variant in stages.suspects]
    sentences = []
    if unconfirmed:
        sentences.append(f"So far, {len(unconfirmed)} had one trial and still wait for the rest of the ablation.")
    being_confirmed = [effect for effect in effects if effect.variant in stages.suspects and not effect.screened]
    unsettled = [effect for effect in being_confirmed if effect.outcome == "inconclusive"]
    if unsettled and stages.pending and not stages.searches:
        sentences.append(f"Another {len(unsettled)} seemed to matter, and still wait for a verdict.")
    if stages.threshold is not None and len(screened) > len(unconfirmed):
        sentences.append(
            f"Only screened: {len(screened) - len(unconfirmed)} had one trial, which did not stand out by "
            f"{stages.threshold:.2%}. That does not show that they are the same, and a small effect may be among them."
        )
    return [Statement(text=text) for text in sentences]
