"""The gate on answers that no check decides: predicted, sampled for labels, and decided as those come."""

from ...core.database import writing
from ...core.decisions import GateDecision
from ...core.files import read_record, write_record
from ...core.hashing import digest
from ...core.progress import notice
from ...core.records import ItemResult
from ...promotion.calibrator.model import Calibrator
from ...promotion.gate import decide
from ...serving.calibration.label_queue import GATE, enqueue, ticket, withdraw
from ...serving.calibration.labels import Answer, Labels
from ..judging import gate_candidate
from ..phases.phase import Cycle, CycleFiles
from ..workspace import Workspace
from .coins import (
    Sides,
    Toss,
    answers_digest,
    needs_labels,
    read_sides,
    toss_coins,
    toss_file,
    toss_in,
    toss_of,
    undecided_answers,
    with_predictions,
)

_HOUR = 3600
_HOW_TO_LABEL = (
    "Label {:,} answers with `verdigris label`, or in a file with `verdigris label --out labels.csv`. "
    "The next `verdigris cycle` decides again, on the same answers and as the same try."
)
_NEEDS_LIVE = (
    "The checks leave much of this suite undecided, and a replay asks for no labels, so it is likely to "
    "withdraw GREEN. Set rollout.traffic to auto or live, and run `verdigris serve`."
)


def labels_for_gate(cycle: Cycle) -> list[dict[str, bool | None]]:
    """An input of the phase, or none. After a promotion or rejection, later labels are a refit's matter."""
    if (toss := toss_of(cycle)) is None:
        return []
    labels = toss.heard if _is_decided(cycle) else Labels(cycle.workspace.store).of(toss.needed)
    return [labels] if labels else []


def waits_for_labels(cycle: Cycle) -> bool:
    """Labels have come that the gate has not read, or there is still time for them to come."""
    store, settings = cycle.workspace.store, cycle.workspace.settings.calibrator
    if not settings.enabled or (toss := toss_of(cycle)) is None or _is_decided(cycle):
        return False
    labels = Labels(store).of(toss.needed)
    return labels != toss.heard or (
        len(labels) < len(toss.needed) and store.clock() < toss.time + settings.label_hours * _HOUR
    )


def kept_answers(cycle: Cycle) -> list[ItemResult] | None:
    """GREEN's results, if coins were tossed for them."""
    toss = toss_of(cycle)
    return read_sides(cycle.files)[1] if toss and toss.answers == answers_digest(cycle.files) else None


def predicted_share(cycle: Cycle) -> str:
    """For the phase's summary, whose accuracy is by the checks alone."""
    undecided = len(toss.sides[1]) if (toss := toss_of(cycle)) else 0
    return f" by the checks, which leave {undecided:,} to labels" if undecided else ""


def gate_with_labels(cycle: Cycle, blue: list[ItemResult], green: list[ItemResult]) -> GateDecision:
    """Call it once both sides' results are in the cycle's files."""
    workspace, store, toss = cycle.workspace, cycle.workspace.store, toss_of(cycle)
    if toss is None or toss.answers != answers_digest(cycle.files):
        toss = toss_coins(cycle, (blue, green))
    if toss is None:
        return gate_candidate(workspace, cycle.green, blue, green)
    labels = Labels(store).of(toss.needed)
    basis = {"heard": labels, "gate": workspace.settings.gate, "fields": workspace.settings.fields}
    write_record(toss_file(cycle.files), toss.model_copy(update=basis))
    # More labels for the same coins are the same try. New coins are a new sample, even of the same answers.
    attempt = store.gate_attempt(digest(cycle.green, toss.salt), {item.problem or item.id for item in blue})
    settings = workspace.settings
    decision = decide(*with_predictions((blue, green), toss, labels), settings.gate, settings.fields, attempt)
    lacking = toss.needed - labels.keys() if decision.decision == "inconclusive" else set[str]()
    _ask_for(lacking, cycle, toss, (blue, green))
    advice = [_HOW_TO_LABEL.format(len(lacking))] if lacking else []
    if decision.decision != "reject" and settings.rollout.traffic == "replay" and needs_labels(cycle):
        advice.append(_NEEDS_LIVE)
        notice(_NEEDS_LIVE)
    return decision.model_copy(update={"reasons": (*decision.reasons, *advice)})


def _ask_for(ids: set[str], cycle: Cycle, toss: Toss, sides: Sides) -> None:
    """An item's two answers come together, in an order that tells nothing of their sides."""
    asked = {
        (digest(toss.salt, item), ticket(answer.id)): Answer(interaction=answer, time=toss.time)
        for results in sides
        for item, answer in undecided_answers(cycle, results).items()
        if answer.id in ids
    }
    with writing(cycle.workspace.store.engine) as connection:
        withdraw(connection, GATE, cycle.number)
        enqueue(connection, [asked[place] for place in sorted(asked)], GATE, cycle.number)


def as_judged(files: CycleFiles, sides: Sides) -> Sides:
    """For a review: with the labels that the gate had, and without the items that then lacked one."""
    if (toss := toss_in(files)) is None:
        return sides
    told = [{item: toss.heard.get(each.signals.id) for item, each in side.items()} for side in toss.sides]
    undecided = {item for side in told for item, label in side.items() if label is None}
    blue, green = (
        [
            item.model_copy(update={"correct": labels.get(item.id, item.correct)})
            for item in items
            if item.id not in undecided
        ]
        for items, labels in zip(sides, told, strict=True)
    )
    return blue, green


def harm_in_hindsight(workspace: Workspace, cycle: int, calibrator: Calibrator) -> list[str]:
    """Why the gate would now reject, by the coins and the rules of its day. No fit has seen its labels."""
    files = CycleFiles(workspace.cycle_folder(cycle))
    if not files.decision.exists() or (toss := toss_in(files)) is None:
        return []
    labels = Labels(workspace.store).of(toss.needed)
    attempt = read_record(files.decision, GateDecision).attempt
    blue, green = with_predictions(read_sides(files), toss, labels, calibrator)
    decision = decide(blue, green, toss.gate, toss.fields, attempt)
    failed = [each for each in decision.criteria if each.status == "failed" and decision.decision == "reject"]
    # A gain that now looks too small is no reason to put a worse model back.
    return [each.reason for each in failed if each.name != "utility gain" or each.interval.high < 0]


def _is_decided(cycle: Cycle) -> bool:
    path = cycle.files.decision
    return path.exists() and read_record(path, GateDecision).decision != "inconclusive"
