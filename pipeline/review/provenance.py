"""The pair audit, and the way back from a version to the log lines that taught it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from ...data.pairs.report import MEANINGS, AuditReport
from ..file_commands import audit_notes
from .blocks import Block, Bullets, Figure, Paragraph, Quotes, Table, count, words
from .history import PastCycle
from .quoting import quote
from .tallies import origin_counts

_MOST_ROWS = 20
_EXAMPLES = 8


def pair_audit(report: AuditReport) -> Iterator[Block]:
    rows = (
        *(("kept", words(source), count(number)) for source, number in report.by_source.items()),
        *(
            ("dropped", MEANINGS[reason], count(number))
            for reason, number in report.dropped_by_reason.items()
        ),
    )
    title = f"{report.kept:,} kept, {report.dropped:,} dropped"
    yield Table(title, ("Outcome", "Source or reason", "Pairs"), rows) if rows else Paragraph(title)
    if report.kept:
        total = sum(report.weight_by_field.values())
        fields = tuple(
            (words(name), count(number), Figure(f"{report.weight_by_field[name] / total:.0%}"))
            for name, number in report.by_field.items()
        )
        yield Table("By field", ("Field", "Pairs", "Share of weight"), fields)
    if notes := tuple(audit_notes(report)):
        yield Bullets("", notes)
    if dropped := report.dropped_examples[:_EXAMPLES]:
        shown = tuple((quote(each.origin), words(each.reason), quote(each.detail)) for each in dropped)
        yield Quotes("Some dropped pairs", ("Origin", "Reason", "Detail"), shown)


def ancestry(past: PastCycle, history: Sequence[PastCycle]) -> list[PastCycle]:
    """This cycle, then the one that trained the version that its training started from, and so on."""
    line = [past]
    for earlier in reversed(history):
        child = line[-1]
        if child.from_base:
            break
        if earlier.number < child.number and earlier.green == child.blue:
            line.append(earlier)
    return line


def started_from(past: PastCycle) -> str:
    return "the base" if past.from_base else past.blue.name


def lineage(past: PastCycle, history: Sequence[PastCycle]) -> Iterator[Block]:
    if past.green:
        rows = tuple(
            (
                each.green.name,
                count(each.number),
                count(each.audit.kept) if each.audit else "",
                started_from(each),
            )
            for each in ancestry(past, history)[:_MOST_ROWS]
            if each.green
        )
        title = f"Versions, back to {Path(past.record.base).name}"
        yield Table(title, ("Version", "Cycle", "Pairs", "Training started from"), rows)
    if origins := Counter(origin_counts(past)).most_common(_MOST_ROWS):
        files = tuple((quote(name), count(number)) for name, number in origins)
        yield Table("Where this cycle's pairs came from", ("Log or file", "Pairs that draw on it"), files)
        pairs = tuple(
            tuple(map(quote, (pair.prompt, pair.chosen, pair.rejected, pair.origin)))
            for pair in islice(past.pairs(), _EXAMPLES)
        )
        title = f"The first pairs. Each line of cycles/{past.number}/pairs.jsonl names its origin"
        yield Quotes(title, ("Prompt", "Chosen", "Rejected", "Origin"), pairs)
