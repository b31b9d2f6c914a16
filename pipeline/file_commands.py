"""`check` and `pairs`: the commands that work on a user's files, with no configuration or run folder."""

import json
import random
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from ..core.fields import DEFAULT_FIELDS, Fields
from ..core.files import require_new_file
from ..core.progress import counted, notice, printable, stderr
from ..core.records import CheckedInteraction, Question
from ..core.settings.pairs import LogSettings, PairSettings
from ..data.checks.checker import Checker
from ..data.pairs.build import build_pairs
from ..data.pairs.report import MEANINGS, AuditReport
from ..data.readers.logs import no_records, read_interactions, read_logs_and_pairs
from ..data.readers.paths import find_files
from ..data.readers.set_aside import SetAside

_CONTRADICTIONS_SHOWN = 20
_UNJUDGED = (
    'Most answers could not be judged. Give records a "reference" or "tests", '
    "or name a check of your own in checks.custom."
)
_LENGTH_BIAS = 0.3
"""How far from an even split the share of longer chosen answers may be before it is pointed out."""


def check_logs(
    paths: Sequence[str],
    *,
    as_json: bool,
    checker: Checker,
    log_settings: LogSettings,
    fields: Fields = DEFAULT_FIELDS,
) -> None:
    set_aside = SetAside()
    counts: Counter[str] = Counter()
    contradictions: list[CheckedInteraction] = []
    for checked in counted(
        checker.check_all(read_interactions(paths, log_settings, set_aside, fields)), "Checking answers"
    ):
        verdict = checked.verdict
        counts[verdict.status] += 1
        if as_json:
            line = {"id": checked.interaction.id, "verdict": verdict.status} | verdict.model_dump(
                exclude={"status"}
            )
            print(json.dumps(line | {"origin": checked.interaction.origin}))
        elif verdict.status == "contradiction" and len(contradictions) < _CONTRADICTIONS_SHOWN:
            contradictions.append(checked)
    if not counts:
        raise no_records(paths)
    if not as_json:
        _print(_check_summary(counts, contradictions))
    if set_aside.count:
        notice(set_aside.summary())


def make_pairs(
    paths: Sequence[str],
    out: Path,
    *,
    checker: Checker,
    log_settings: LogSettings,
    pair_settings: PairSettings,
    fields: Fields = DEFAULT_FIELDS,
    held_out: Iterable[Question] = (),
    seed: int = 0,
) -> AuditReport:
    files = find_files([*paths, *pair_settings.files])
    require_new_file(out, files)
    set_aside = SetAside()
    interactions, imported = read_logs_and_pairs(files, log_settings, set_aside, fields)
    report = build_pairs(
        counted(checker.check_all(interactions), "Checking answers"),
        out,
        checker=checker,
        settings=pair_settings,
        fields=fields,
        imported=imported,
        held_out=held_out,
        rng=random.Random(seed),
    )
    stderr.print(audit_table(report), soft_wrap=False)
    if set_aside.count:
        notice(set_aside.summary())
    notice(f"Wrote {report.kept:,} pair{'s' * (report.kept != 1)} to {out}")
    return report


def _print(summary: RenderableType) -> None:
    """Answers hold letters that standard output may be unable to encode."""
    console = Console(highlight=False)
    with console.capture() as captured:
        console.print(summary)
    print(captured.get().encode(console.encoding, "replace").decode(console.encoding), end="")


def _table(title: str, headings: Sequence[str], rows: Iterable[Sequence[str | int]]) -> Table:
    table = Table(title=title, title_justify="left", min_width=len(title))
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(
            *(
                Text(f"{cell:,}", justify="right") if isinstance(cell, int) else Text(printable(cell))
                for cell in row
            )
        )
    return table


def _verdict_counts(counts: dict[str, int]) -> str:
    parts = (f"{counts.get(status, 0):,} {status}" for status in ("passed", "contradiction", "unknown"))
    return f"Answers checked: {sum(counts.values()):,} ({', '.join(parts)})."


def _check_summary(counts: Counter[str], contradictions: list[CheckedInteraction]) -> RenderableType:
    parts: list[RenderableType] = []
    if contradictions:
        rows = (
            (
                item.interaction.origin or item.interaction.id,
                item.verdict.kind or "",
                item.verdict.evidence[:500],
            )
            for item in contradictions
        )
        parts.append(_table("Contradictions", ("Answer", "Kind", "Evidence"), rows))
    if unlisted := counts["contradiction"] - len(contradictions):
        parts.append(Text(f"{unlisted:,} more are not shown. --json lists every verdict."))
    parts.append(Text(_verdict_counts(counts)))
    if counts["unknown"] * 2 > counts.total():
        parts.append(Text(_UNJUDGED))
    return Group(*parts)


def audit_table(report: AuditReport) -> RenderableType:
    outcomes = [
        *(("kept", source, count) for source, count in report.by_source.items()),
        *(
            ("dropped", f"{reason}: {MEANINGS[reason]}", count)
            for reason, count in report.dropped_by_reason.items()
        ),
    ]
    title = f"Pair audit: {report.kept:,} kept, {report.dropped:,} dropped"
    parts: list[RenderableType] = [
        _table(title, ("Outcome", "Source or reason", "Pairs"), outcomes) if outcomes else Text(title)
    ]
    if shown := report.dropped_examples:
        title = "Dropped pairs" if len(shown) == report.dropped else "The first dropped pairs of each reason"
        parts.append(
            _table(title, ("Origin", "Reason", "Detail"), ((d.origin, d.reason, d.detail) for d in shown))
        )
    if report.kept:
        total = sum(report.weight_by_field.values())
        rows = (
            (name, count, f"{report.weight_by_field[name] / total:.0%}")
            for name, count in report.by_field.items()
        )
        parts.append(_table("Fields", ("Field", "Pairs", "Share of weight"), rows))
    return Group(*parts, *map(Text, audit_notes(report)))


def audit_notes(report: AuditReport) -> Iterator[str]:
    if report.verdicts:
        yield _verdict_counts(report.verdicts)
    if report.kept:
        bias = report.length_bias
        yield (
            f"Length: chosen averages {bias.chosen_characters:,.0f} characters and rejected "
            f"{bias.rejected_characters:,.0f}; chosen is longer in {bias.chosen_longer_share:.0%} of pairs."
        )
        if report.kept >= 20 and abs(bias.chosen_longer_share - 0.5) > _LENGTH_BIAS:
            yield "Length nearly tells the sides apart, so a model may learn that in place of quality."
    if report.redactions:
        kinds = ", ".join(f"{kind} ({count:,})" for kind, count in report.redactions.items())
        yield f"Secrets removed: {kinds}."
    if report.unjudged:
        yield f"Kept on your word, since no check could judge a side: {report.unjudged:,}."
    if report.unmatched:
        yield (
            f"Wrong answers with no better one: {report.unmatched:,}. Log more attempts or corrections, "
            "or have a cycle `collect` on these prompts."
        )
    if report.unused_corrections:
        yield (
            f"Corrections unused, since no check found the answer wrong: {report.unused_corrections:,}. "
            "The pair setting trust_corrections takes them on your word."
        )
