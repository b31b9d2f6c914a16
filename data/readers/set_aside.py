"""Records that could not be read. All are counted, and the first few keep their place and cause."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

KEPT_PER_FILE = 20
KEPT_IN_ALL = 1000


class BadRecordError(ValueError):
    """One record is unreadable. The message gives the cause and the way out; the reader adds the place."""


@dataclass
class SetAside:
    by_file: Counter[str] = field(default_factory=Counter[str])
    examples: list[tuple[str, str]] = field(default_factory=list[tuple[str, str]])
    """Place and cause."""

    @property
    def count(self) -> int:
        return self.by_file.total()

    def add(self, path: Path, place: str, cause: str) -> None:
        self.by_file[str(path)] += 1
        if self.by_file[str(path)] <= KEPT_PER_FILE and len(self.examples) < KEPT_IN_ALL:
            self.examples.append((place, cause))

    def summary(self, shown: int = 20) -> str:
        """Empty when every record was read."""
        if not self.count:
            return ""
        lines = [f"  {place}: {cause}" for place, cause in self.examples[:shown]]
        if unlisted := self.count - len(lines):
            lines.append(f"  and {unlisted:,} more")
        return "\n".join([f"Set aside {self.count:,} unreadable record{'s' * (self.count > 1)}:", *lines])
