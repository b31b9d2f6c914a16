"""The user's own logs, with the ratings, labels and signals in their columns."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, NamedTuple

from ...core.live import Feedback, Logged, Served
from ...core.progress import notice
from ...core.records import CheckedInteraction, Interaction
from ...core.settings.root import Settings
from ...data.pairs.sides import answer_of, short_hash
from ...data.readers.logs import read_with_values
from ...data.readers.paths import find_files
from ...data.readers.row import Values
from ...data.readers.rows import first_values, read_rows
from ...data.readers.set_aside import BadRecordError, SetAside
from ...data.readers.values import Columns, dig, is_absent, plain_key, with_plain_keys
from ...serving.calibration.labels import Answer, content_of
from .cells import read_rating, read_signal, read_truth

LOG = "log-"
_MOST_UNREADABLE = 0.05
"""Past this share a column means something else: in ratings of 1 to 5 stars, 1 is no thumbs up."""


class Entry(NamedTuple):
    name: str
    """The id that the log gives it."""
    interaction: Interaction
    feedback: Feedback

    @property
    def answer(self) -> Answer:
        written = self.interaction.timestamp
        return Answer(interaction=self.interaction, time=written and written.timestamp())


def log_id(interaction: Interaction) -> str:
    """Two logs may number their records alike, and a label belongs to the words that were judged."""
    return LOG + short_hash(interaction.id, content_of(interaction, answer_of(interaction))).hex()


def with_labels(
    checked: Iterable[CheckedInteraction], labels: Mapping[str, bool]
) -> Iterator[CheckedInteraction]:
    """A label outranks a check, as it does for a call."""
    for item in checked:
        if labels and (correct := labels.get(log_id(item.interaction))) is not None:
            served = Served(interaction=item.interaction, time=0)
            told = Logged(served=served, feedback=Feedback(correct=correct), changed=0)
            item = item.model_copy(update={"verdict": told.with_truth(item.verdict)})
        yield item


class OwnLogs:
    def __init__(self, settings: Settings) -> None:
        self._settings, self._names = settings, settings.calibrator.columns

    @property
    def has_labels(self) -> bool:
        return self._names.correct in self._readers

    @property
    def has_feedback(self) -> bool:
        return self.has_labels or self._names.rating in self._readers

    def point_out_columns(self) -> None:
        """None is read unless it is named: `correct` may as well hold the answer to a yes-or-no question."""
        logs = self._settings.logs
        samples = (first_values(path, Columns(logs.columns).their_keys) for path in find_files(logs.paths))
        keys = {key for sample in samples for values in sample for key in with_plain_keys(values)}
        for name, meaning in (("rating", "how the user liked it"), ("correct", "whether it was right")):
            if name in keys and not getattr(self._names, name):
                notice(
                    f'The logs\' column "{name}" is not read. If it says of each answer {meaning}, '
                    f"set calibrator.columns.{name} to {name}."
                )

    def entries(self) -> Iterator[Entry]:
        """The cycle's check phase is what reports unreadable records."""
        settings, names = self._settings, self._names
        for found, values in read_with_values(
            settings.logs.paths, settings.logs, SetAside(), settings.fields
        ):
            cells: dict[str, Any] = {}
            for column, read in self._readers.items():
                if not is_absent(cell := _cell(values, column)):
                    with suppress(BadRecordError):
                        cells[column] = read(cell)
            feedback = Feedback(
                rating=cells.get(names.rating),
                correct=cells.get(names.correct),
                signals={plain_key(name): cells[name] for name in names.signals if name in cells} or None,
            )
            yield Entry(found.id, found.model_copy(update={"id": log_id(found)}), feedback)

    @cached_property
    def _readers(self) -> dict[str, Callable[[Any], float]]:
        """For each column that the logs have, and that holds what its name promises."""
        names, logs = self._names, self._settings.logs
        readers: dict[str, Callable[[Any], float]] = dict.fromkeys(names.signals, read_signal)
        readers |= {names.rating: partial(read_rating, columns=names), names.correct: read_truth}
        readers.pop("", None)
        if not readers:
            return {}
        filled, bad, faults = Counter[str](), Counter[str](), dict[str, str]()
        for path in find_files(logs.paths):
            for row in read_rows(path, Columns(logs.columns).their_keys):
                values = with_plain_keys(row.values)
                for column, read in readers.items():
                    if not is_absent(cell := _cell(values, column)):
                        filled[column] += 1
                        try:
                            read(cell)
                        except BadRecordError as error:
                            bad[column] += 1
                            faults.setdefault(column, f'{path}, {row.place}: "{column}": {error}')
        usable = {name: readers[name] for name in filled if bad[name] <= _MOST_UNREADABLE * filled[name]}
        for column, fault in faults.items():
            left_out = "Those are" if column in usable else "The whole column is"
            notice(f"{fault} {bad[column]:,} of {filled[column]:,} are like this. {left_out} left out.")
        for column in sorted(readers.keys() - filled.keys()) if logs.paths else ():
            notice(f'calibrator.columns: no record of the logs has "{column}". Correct the name.')
        return usable


def _cell(values: Values, column: str) -> Any:
    if (found := values.get(plain_key(column))) is not None or "." not in column:
        return found
    first, _, rest = column.partition(".")
    return dig(values.get(plain_key(first)), rest)
