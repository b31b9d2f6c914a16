"""Why a GREEN was not promoted."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice, zip_longest
from statistics import fmean

from ...core.decisions import Estimate, GateDecision
from ...core.records import ItemResult
from ...training.report import TrainingReport
from ..evolution.prompt_cycle import is_prompt_cycle
from .advice import gate_advice, rollout_advice
from .blocks import (
    Block,
    Bullets,
    Chart,
    Figure,
    Paragraph,
    Quotes,
    Section,
    Series,
    Table,
    count,
    estimate,
    words,
)
from .fit import Changes, Fit, measured_fit
from .history import PastCycle
from .quoting import quote
from .traffic import thinned

Results = list[tuple[ItemResult, ItemResult]]
_EXAMPLES = 5
_FOR_A_PROMPT = (
    "Choose among more drafts on more items (agent.prompt.candidates, a suite's development), or give "
    "your own with `verdigris evolve --text`. What no prompt mends needs training: `verdigris cycle`."
)


def diagnosis(past: PastCycle, results: Results) -> Section | None:
    """None unless the gate or the rollout turned GREEN down."""
    if past.decision and past.decision.decision != "promote":
        return Section("Diagnosis", tuple(_at_the_gate(past, past.decision, results)))
    if past.rollout and (last := past.rollout[-1]).phase == "rolled_back":
        return Section("Diagnosis", (Bullets("What to try", rollout_advice(last)),))
    return None


def _at_the_gate(past: PastCycle, decision: GateDecision, results: Results) -> Iterator[Block]:
    held_out = Changes.of([(blue.correct, green.correct) for blue, green in results])
    if is_prompt_cycle(past.cycle):
        yield Bullets("What to try", (_FOR_A_PROMPT,))
        yield from chain(_shortfalls(decision), _examples(results))
        return
    fit, lineage, training = measured_fit(past), past.lineage, past.training
    settings, taken = lineage and lineage.settings, training and len(training.steps)
    yield Bullets("What to try", gate_advice(decision, held_out, fit, past.audit, settings, taken))
    yield from _shortfalls(decision)
    sides = [("its own pairs' prompts", fit.answers)] if fit else []
    if rows := [
        _changes(*side) for side in (*sides, ("held-out items", held_out)) if side[1].wrong + side[1].right
    ]:
        headings = ("", "BLUE's mistakes fixed", "Right answers broken", "Gain in accuracy")
        yield Table("Training against held-out gain", headings, tuple(rows))
    yield Paragraph(_likelihood(past, fit))
    if past.blue.adapter_hash and past.from_base:
        yield Paragraph("This GREEN started cold from the base, so it had to relearn all that BLUE knows.")
    if training and training.steps:
        yield _training_chart(training)
    yield from _examples(results)


def _training_chart(training: TrainingReport) -> Chart:
    places, steps = zip(*thinned(list(enumerate(training.steps, start=1))), strict=True)
    curves = (
        Series("DPO loss", "neutral", places, tuple(step.dpo for step in steps)),
        Series("NLL of chosen", "green", places, tuple(step.nll for step in steps)),
    )
    return Chart("training", "Training", "step", "loss", curves)


def _shortfalls(decision: GateDecision) -> Iterator[Table]:
    unmet = tuple(
        (
            words(each.name),
            each.status,
            estimate(Estimate(value=each.figure, interval=each.interval), "+"),
            Figure(f"{each.threshold:+.3f}"),
        )
        for each in decision.criteria
        if each.status != "met"
    )
    if unmet:
        yield Table("Criteria not met", ("Criterion", "Status", "Change", "Limit"), unmet)
    slices = [row for row in decision.comparisons if row.name.startswith("accuracy: ")]
    fallen = tuple(
        (
            words(row.name.removeprefix("accuracy: ")),
            count(row.items),
            estimate(row.difference, "+"),
            "yes" if row.difference.interval.high < 0 else "no",
        )
        for row in sorted(slices, key=lambda row: row.difference.value)
        if row.difference.value < 0
    )
    if fallen:
        yield Table("Slices where accuracy fell", ("Slice", "Items", "Change", "Beyond chance"), fallen)


def _changes(name: str, changes: Changes) -> tuple[str, Figure, Figure, Figure]:
    def share(part: int, whole: int) -> Figure:
        return Figure(f"{part:,} of {whole:,}", f"({part / whole:.0%})" if whole else "")

    gain = (changes.fixed - changes.broken) / (changes.wrong + changes.right)
    return (
        name,
        share(changes.fixed, changes.wrong),
        share(changes.broken, changes.right),
        Figure(f"{gain:+.3f}"),
    )


def _likelihood(past: PastCycle, fit: Fit | None) -> str:
    if fit:
        span = fit.chosen.interval
        trend = "fell" if span.high < 0 else "rose" if span.low > 0 else "did not clearly change"
        return (
            f"The likelihood of the chosen answers {trend}: {fit.chosen.value:+.3f} in log-probability per "
            f"token ({span.low:+.3f} to {span.high:+.3f}) on {fit.pairs:,} pairs, "
            f"against {fit.rejected.value:+.3f} for the rejected."
        )
    if not past.training:
        return "GREEN's adapter was deleted, and its training record with it."
    steps = past.training.steps
    fifth = max(len(steps) // 5, 1)
    early, late = (fmean(step.nll for step in part) for part in (steps[:fifth], steps[-fifth:]))
    return (
        f"GREEN was not asked its own pairs again. The NLL of chosen was {early:.3f} in the first training "
        f"batches and {late:.3f} in the last; a rise means that chosen became less likely."
    )


def _examples(results: Results) -> Iterator[Quotes]:
    broken = [(blue, green) for blue, green in results if blue.correct and not green.correct]
    unfixed = [(blue, green) for blue, green in results if not blue.correct and not green.correct]
    for title, found in (("GREEN broke", broken), ("Both failed", unfixed)):
        rows = tuple(
            tuple(map(quote, (blue.prompt, blue.response, green.response, green.evidence)))
            for blue, green in _varied(found)
        )
        if rows:
            some = f"; here are {len(rows)}" if len(rows) < len(found) else ""
            headings = ("Prompt", "BLUE", "GREEN", "The check on GREEN")
            yield Quotes(f"{title} {len(found):,} of the items{some}", headings, rows)


def _varied(results: Results) -> Results:
    """One from each slice in turn, the largest slice first."""
    slices = defaultdict[object, Results](list)
    for blue, green in results:
        slices[blue.field, blue.asking].append((blue, green))
    rounds = zip_longest(*sorted(slices.values(), key=len, reverse=True))
    return list(islice(filter(None, chain.from_iterable(rounds)), _EXAMPLES))
