"""What `calibrate` and `rank` found, for scripts and for people."""

from collections.abc import Iterator, Sequence
from typing import Any

from ...core.decisions import Estimate
from ...core.records import Pair
from ...promotion.calibrator.scoring import signal_weights
from ...serving.calibration.versions import Version
from ..heritage import pairs_of, plan_start
from ..phases.phase import Cycle
from ..review.blocks import Figure, Paragraph, Section, Table, count
from ..workspace import Workspace
from .candidates import Ranked
from .mirror import EASY, HARD
from .pairs import rescored
from .refit import Refit
from .status import label_sentences, label_status
from .terminal import shown

_EXCERPT = 160


def refit_facts(workspace: Workspace, refit: Refit) -> dict[str, Any]:
    version = refit.version
    return {
        "version": version.number,
        "new": refit.is_new,
        "fitted_on": version.calibrator.labels,
        "assessment": version.assessment and version.assessment.model_dump(),
        "weights": {name: each.model_dump() for name, each in signal_weights(version.calibrator).items()},
        "overturned": refit.overturned,
        "flipped_pairs": sum(pair is None for pair in rescored(workspace, version, [*_inherited(workspace)])),
        "labels": label_status(workspace),
    }


def refit_section(version: Version, facts: dict[str, Any]) -> Section:
    levels = [signal_weights(version.calibrator, difficulty=each) for each in (EASY, 0.5, HARD)]
    rows = tuple(
        (name, count(labels), *(_weight(level[name]) for level in levels), _trust(levels[1][name]))
        for name in levels[1]
        if (labels := version.support.get(name, 0))
    )
    title = "Log-odds of being right that a signal adds, by difficulty, with 95% intervals"
    table = Table(title, ("signal", "labels", "easy", "middling", "hard", "trust"), rows)
    sentences = [] if rows else ["With no labels this is the prior. Give some with `verdigris label`."]
    if found := version.assessment:
        sentences.append(f"On labels held out: Brier score {found.brier:.3f}, AUC {found.auc:.2f}.")
    if flipped := facts["flipped_pairs"]:
        sentences.append(f"{flipped:,} earlier pairs have flipped, and are no longer trained on.")
    blocks = (*([table] if rows else []), Paragraph("\n".join(sentences + label_sentences(facts["labels"]))))
    return Section(f"Calibrator version {version.number}{'' if facts['new'] else ' (unchanged)'}", blocks)


def ranking_facts(ranking: Sequence[Ranked]) -> list[dict[str, Any]]:
    return [
        {
            "origin": candidate.answer.origin,
            "response": candidate.answer.response,
            "fitness": fitness,
            "share": share,
            "picked": picked,
            "label": candidate.label,
            "signals": candidate.signals.values,
        }
        for candidate, fitness, share, picked in ranking
    ]


def ranking_section(ranking: Sequence[Ranked], version: int) -> Section:
    rows = tuple(
        (
            Figure(f"{fitness:.3f}"),
            Figure(f"{share:.0%}"),
            {True: "right", False: "wrong", None: ""}[candidate.label],
            "pick" if picked else "",
            " ".join(shown(candidate.answer)["Answer"].split())[:_EXCERPT],
        )
        for candidate, fitness, share, picked in ranking
    )
    title = "The chance of being right, and each answer's share of Thompson's draws"
    table = Table(title, ("fitness", "draws", "label", "", "answer"), rows)
    return Section(f"By calibrator version {version}" if version else "By the prior", (table,))


def _inherited(workspace: Workspace) -> Iterator[Pair]:
    """What a next cycle would replay or carry on."""
    if last := workspace.store.last_cycle():
        serving = workspace.store.serving()
        cycle = Cycle(workspace, last.number + 1, serving.version if serving else last.blue)
        start = plan_start(cycle)
        yield from pairs_of(cycle, [*start.learnt_from, *filter(None, [start.carried_from])])


def _weight(found: Estimate) -> Figure:
    return Figure(f"{found.value:+.1f}", f"±{found.interval.high - found.value:.1f}")


def _trust(found: Estimate) -> str:
    return "yes" if found.interval.low > 0 else "yes, inversely" if found.interval.high < 0 else "unproven"
