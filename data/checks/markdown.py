"""The text of prompts, and an answer's prose apart from its fenced code."""

import re
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from ...core.records import Message, Text

if TYPE_CHECKING:
    from markdown_it import MarkdownIt


# Models often close a fence on the last line of code, which Markdown does not allow.
_FENCE_AFTER_CODE = re.compile(r"^([^`\n]*[\w)\]}'\"])```$", re.MULTILINE)
_REASONING_START = re.compile(r"\s*<(?:think|thinking|reasoning)>")
_REASONING_END = re.compile(r"</(?:think|thinking|reasoning)>")


@dataclass(frozen=True, slots=True)
class Block:
    language: str
    code: str
    introduction: str = ""
    """The last line of prose before it."""


@dataclass(frozen=True, slots=True)
class Document:
    prose: str
    blocks: tuple[Block, ...] = ()
    ends_in_open_fence: bool = False


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # Without these two rules, an indented fence and one after an HTML tag are found as their writer meant.
    return MarkdownIt("commonmark").disable(["code", "html_block", "inline", "reference"])


def parse_markdown(text: str) -> Document:
    if "```" not in text and "~~~" not in text:
        return Document(text)
    text = _FENCE_AFTER_CODE.sub("\\1\n```", text)
    lines = re.split(r"\r\n?|\n", text)
    prose: list[str] = []
    blocks: list[Block] = []
    position, left_open = 0, False
    for token in _parser().parse(text):
        if token.type == "fence" and token.map:
            start, end = token.map
            before = [line for line in lines[position:start] if line.strip()]
            language = re.split(r"[^\w+#-]", token.info.strip().lstrip("{.").lower(), maxsplit=1)[0]
            blocks.append(Block(language, token.content, before[-1] if before else ""))
            prose += before
            position = end
            left_open = end == start + 1 or not lines[end - 1].rstrip().endswith(token.markup)
    rest = "\n".join(lines[position:])
    return Document("\n".join([*prose, rest]), tuple(blocks), left_open and not rest.strip())


def message_text(message: Message) -> str:
    content = message.get("content")
    if isinstance(content, list):
        return "\n".join(str(part.get("text", "")) for part in content if isinstance(part, dict))
    return content if isinstance(content, str) else ""


def question_text(prompt: Text) -> str:
    """What was asked last."""
    if isinstance(prompt, str):
        return prompt
    return next((message_text(turn) for turn in reversed(prompt) if turn.get("role") == "user"), "")


def without_reasoning(response: str) -> str | None:
    """The answer after a reasoning model's scratch work; None if that never ended."""
    if "<" not in response:
        return response
    *reasoning, answer = _REASONING_END.split(response)
    return None if not reasoning and _REASONING_START.match(response) else answer
