"""Labelling in the terminal. Nothing shown tells which version answered, or how the answer was rated."""

import sys
from collections.abc import Callable, Sequence

from ...core.progress import printable
from ...core.records import Interaction, as_messages
from ...data.pairs.sides import answer_of, flat
from ...data.readers.set_aside import BadRecordError
from ...serving.calibration.labels import Answer
from ..display import stdout
from .cells import read_truth

_QUESTION = "Is it right? y yes, n no, ? cannot tell, s skip, q quit: "


def shown(answer: Interaction) -> dict[str, str]:
    turns = as_messages(answer.prompt)
    prompt = "\n\n".join(f"{turn['role']}: {flat([turn])}" for turn in turns) if turns[1:] else flat(turns)
    texts = {"Prompt": prompt, "Answer": flat(answer_of(answer)), "Reference": answer.reference or ""}
    return {name: printable(text.expandtabs(4)) for name, text in texts.items()}


def ask(answers: Sequence[Answer], save: Callable[[list[tuple[Answer, bool | None]]], None]) -> int:
    """Each label is saved as it is given. Returns how many were."""
    given = 0
    for number, answer in enumerate(answers, start=1):
        stdout.print(f"\n{number:,} of {len(answers):,} ({answer.interaction.field})", style="bold reverse")
        for heading, text in shown(answer.interaction).items():
            if text or heading == "Answer":
                stdout.print(heading, style="bold")
                # Indented, so that no answer can pass for a heading or a question of ours.
                stdout.print("\n".join(f"  {line}" for line in text.split("\n")))
        if (reply := _reply()) == "q":
            break
        if reply != "s":
            save([(answer, None if reply == "?" else read_truth(reply))])
            given += reply != "?"
    return given


def _reply() -> str:
    while True:
        stdout.print(_QUESTION, end="")
        try:
            line = sys.stdin.readline()
        except KeyboardInterrupt:
            line = ""
        if not line:
            stdout.print()
            return "q"
        if (reply := line.strip().lower()) in ("?", "s", "skip", "q", "quit"):
            return reply[0]
        try:
            read_truth(reply)
        except BadRecordError:
            continue
        return reply
