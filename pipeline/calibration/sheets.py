"""Labels as a table: one to fill in, and any that comes back, with `id` and `correct` columns."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ...core.database import batches
from ...core.errors import InputError
from ...core.files import staged
from ...core.tables.live import interactions
from ...core.traffic import Traffic
from ...data.readers.paths import find_files
from ...data.readers.rows import read_rows
from ...data.readers.set_aside import BadRecordError
from ...data.readers.values import found_keys, is_absent, label, with_plain_keys
from ...serving.calibration.canary import answer_in
from ...serving.calibration.label_queue import LabelQueue, ticket
from ...serving.calibration.labels import Answer
from ..workspace import Workspace
from .cells import read_truth
from .labelling import save_labels
from .own_logs import OwnLogs
from .terminal import shown

_UNSURE = ("?", "unsure")
_LONGEST_CELL = 32_000
"""A spreadsheet's cell holds 32,767 characters."""
_FORMULA = "[=+\\-@\uff1d\uff0b\uff0d\uff20]"
_SPLIT_FORMULA = re.compile(f'(?<=[;\\n])(?="*{_FORMULA})')
"""A spreadsheet that expects semicolons does not see the quotes, and starts a cell at each of these."""


class Imported(NamedTuple):
    saved: int
    unsure: int
    blank: int
    faults: list[str]


class _Said(NamedTuple):
    place: str
    name: str
    correct: bool | None


def require_unused(path: Path) -> None:
    if path.exists():
        raise InputError(
            f"{path}: it exists, and may hold labels. Import and delete it, or choose another name."
        )


def write_sheet(path: Path, answers: Sequence[Answer]) -> None:
    """With a byte order mark, by which spreadsheets know UTF-8."""
    with staged(path) as draft, draft.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(["id", "correct", "field", "prompt", "response", "reference"])
        for each in answers:
            texts = shown(each.interaction).values()
            writer.writerow(
                [ticket(each.interaction.id), "", *map(_as_text, (each.interaction.field, *texts))]
            )


def _as_text(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, quoted or not."""
    if len(text) > _LONGEST_CELL:
        text = f"{text[: _LONGEST_CELL // 2]}\n[cut: see `verdigris label`]\n{text[-_LONGEST_CELL // 2 :]}"
    text = _SPLIT_FORMULA.sub(" ", text)
    return f"'{text}" if re.match(_FORMULA, text.lstrip()) else text


def import_labels(workspace: Workspace, paths: Sequence[Path]) -> Imported:
    """Every sound row is kept, whatever is wrong with the others. Importing twice changes nothing."""
    said, faults, blank = list[_Said](), list[str](), 0
    for path in find_files(paths):
        blank += _read(path, said, faults)
    found, agreed = _find(workspace, {row.name for row in said}), defaultdict[str, list[_Said]](list)
    answers: dict[str, Answer] = {}
    for row in said:
        matches = found.get(row.name, {})
        if len(matches) == 1:
            answers |= matches
            agreed[next(iter(matches))].append(row)
        elif matches:
            places = " and ".join(str(each.interaction.origin) for each in list(matches.values())[:2])
            faults.append(f"{row.place}: the id {row.name!r:.80} is at {places}. Give each record its own.")
        else:
            faults.append(f"{row.place}: no answer has the id {row.name!r:.80}. It may have been deleted.")
    judged: list[tuple[Answer, bool | None]] = []
    for id, rows in agreed.items():
        places = {row.correct: row.place for row in rows if row.correct is not None}
        if len(places) > 1:
            faults.append(
                f"{places[True]}: says yes of the answer that {places[False]} says no of. Keep one."
            )
        else:
            judged.append((answers[id], next(iter(places), None)))
    save_labels(workspace, judged)
    unsure = sum(correct is None for _, correct in judged)
    return Imported(len(judged) - unsure, unsure, blank, faults)


def _read(path: Path, said: list[_Said], faults: list[str]) -> int:
    """Returns how many rows are not filled in."""
    blank, keys = 0, dict[str, object]()
    for row in read_rows(path):
        values, place = with_plain_keys(row.values), f"{path}, {row.place}"
        keys |= values
        name, cell = label(values.get("id")), values.get("correct")
        try:
            if row.damage:
                raise BadRecordError(row.damage)
            if is_absent(cell):
                blank += 1
            elif name is None:
                raise BadRecordError('a label with no "id". Put that back.')
            else:
                said.append(
                    _Said(place, name, None if label(cell).casefold() in _UNSURE else read_truth(cell))
                )
        except BadRecordError as error:
            faults.append(f"{place}: {error}")
    if not keys:
        raise InputError(f"{path}: it has no rows that can be read. Save it again as CSV.")
    if not {"id", "correct"} <= keys.keys():
        raise InputError(
            f'{path}: it needs the columns "id" and "correct" ({found_keys(keys)}). Name them so.'
        )
    return blank


def _find(workspace: Workspace, names: set[str]) -> dict[str, dict[str, Answer]]:
    """For each ticket, id of a call or id in the logs, the answers that it may mean."""
    found = defaultdict[str, dict[str, Answer]](dict)

    def add(named: Iterable[tuple[str, Answer]]) -> None:
        for name, answer in named:
            found[name][answer.interaction.id] = answer

    storable = [name for name in names if name.isprintable()]
    add(LabelQueue(workspace.store).find(storable).items())
    for batch in batches([name for name in storable if name not in found]):
        calls = Traffic(workspace.store).read(interactions.c.id.in_(batch))
        add((call.served.interaction.id, answer_in(call)) for call in calls)
    if rest := names - found.keys():
        add(_in_logs(OwnLogs(workspace.settings), rest))
    return found


def _in_logs(logs: OwnLogs, names: set[str]) -> Iterator[tuple[str, Answer]]:
    """A spreadsheet may have put a ticket in capitals, or written the id 7 as 7.0."""
    tickets = {name.lower(): name for name in names}
    for entry in logs.entries():
        id, own = entry.interaction.id, entry.name
        spellings = {id, own, f"{own}.0" if own.isdecimal() else own, tickets.get(ticket(id))}
        yield from ((name, entry.answer) for name in names & spellings)
