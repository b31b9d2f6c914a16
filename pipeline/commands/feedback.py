"""Subcommands for learning from ratings and labels, where no check can decide."""

import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from ...core.errors import InputError
from .options import AsJson, Config, Overrides, workspace_from

if TYPE_CHECKING:
    from ..workspace import Workspace

_FAULTS_SHOWN = 50


def _with_answers(config: Path | None, overrides: list[str] | None, verb: str) -> "Workspace":
    from ...data.readers.paths import find_files
    from ..calibration.own_logs import OwnLogs

    workspace = workspace_from(config, overrides)
    if not workspace.settings.calibrator.enabled:
        raise InputError(f"nothing to {verb}: calibrator.enabled is false. Set it to true.")
    if not (find_files(workspace.settings.logs.paths) or workspace.exists):
        raise InputError(
            f"nothing to {verb}: no gateway has run in {workspace.root}, and logs.paths is empty."
        )
    OwnLogs(workspace.settings).point_out_columns()
    return workspace


def label(
    count: Annotated[
        int | None, Option("--count", "-n", ge=1, help="How many; all that are waited for, or else 20.")
    ] = None,
    out: Annotated[Path | None, Option(help="Write them as a CSV file to fill in.")] = None,
    files: Annotated[
        list[Path] | None, Option("--import", help="Read a file with the columns id and correct.")
    ] = None,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Say which answers were right: first those that a gate or canary waits for, then the most telling."""
    from ...core.progress import printable
    from ..calibration import sheets
    from ..calibration.status import label_sentences, label_status
    from ..display import stdout

    if files and (out or count):
        raise InputError("--import takes neither --out nor --count. Import first, then ask for more.")
    workspace, faults = _with_answers(config, overrides, "label"), list[str]()
    if files:
        saved, unsure, blank, faults = sheets.import_labels(workspace, files)
        rest = [f"{unsure:,} could not be told"] * bool(unsure) + [f"{blank:,} left blank"] * bool(blank)
        stdout.print(f"{'; '.join([f'Saved {saved:,} labels', *rest])}.")
    else:
        stdout.print(printable(_offer(workspace, count, out)))
    for sentence in label_sentences(label_status(workspace)):
        stdout.print(sentence)
    if faults:
        more = [f"and {len(faults) - _FAULTS_SHOWN:,} more"] * (len(faults) > _FAULTS_SHOWN)
        listed = "".join(f"\n  {fault}" for fault in (*faults[:_FAULTS_SHOWN], *more))
        raise InputError(
            f"{len(faults):,} rows were not saved. Mend them, and import the file again.{listed}"
        )


def _offer(workspace: "Workspace", count: int | None, out: Path | None) -> str:
    from numpy.random import default_rng

    from ..calibration import sheets, terminal
    from ..calibration.labelling import offers, save_labels

    if out:
        sheets.require_unused(out)
    if not (answers := offers(workspace, count, default_rng())):
        return "Nothing to label: every recent answer has a check's verdict or a label."
    if out is None:
        return f"Saved {terminal.ask(answers, partial(save_labels, workspace)):,} labels."
    sheets.write_sheet(out, answers)
    return (
        f'Wrote {len(answers):,} answers to {out}. Put yes, no or ? under "correct", and run '
        f"`verdigris label --import {out}`."
    )


def calibrate(as_json: AsJson = False, config: Config = None, overrides: Overrides = None) -> None:
    """Refit the calibrator on the labels, and judge past promotions and pairs again by it."""
    from ..calibration.refit import refit
    from ..calibration.report import refit_facts, refit_section
    from ..display import show_section
    from ..tracking.tracker import Tracker
    from ..webhook import deliver_events

    workspace = _with_answers(config, overrides, "calibrate")
    if (done := refit(workspace)) is None:
        raise InputError(
            "nothing to calibrate: there is no rating or label yet. Start with `verdigris label`."
        )
    if done.overturned:
        deliver_events(workspace)
        Tracker(workspace).sync(running=False)
    facts = refit_facts(workspace, done)
    print(json.dumps(facts)) if as_json else show_section(refit_section(done.version, facts))


def rank(
    prompt: Annotated[str, Argument(help="A prompt in full, or the id of a call that asked it.")],
    seed: Annotated[int | None, Option(ge=0, help="Makes the draws repeatable.")] = None,
    as_json: AsJson = False,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Rank the answers to a prompt by calibrated fitness, and pick one by Thompson sampling."""
    from numpy.random import default_rng

    from ...core.progress import notice
    from ...serving.calibration.versions import Versions
    from ..calibration import candidates
    from ..calibration.refit import has_unread_labels
    from ..calibration.report import ranking_facts, ranking_section
    from ..display import show_section

    workspace = _with_answers(config, overrides, "rank")
    ranking = candidates.rank(workspace, prompt, default_rng(seed))
    version = Versions(workspace.store).last_number()
    if has_unread_labels(workspace):
        notice("Labels have come since the last refit. `verdigris calibrate` takes them in.")
    if as_json:
        print(json.dumps({"version": version, "candidates": ranking_facts(ranking)}))
    else:
        show_section(ranking_section(ranking, version))
