"""Telling an answer's tool calls from its words, while it is being written."""

import json
from typing import Any
from uuid import uuid4

from ..chat_model import Json, as_reasoning, reasoning_in

_COMMON_TAGS = ("<tool_call>", "</tool_call>")

_COMMON_TEMPLATE = {
    "start_anchor": _COMMON_TAGS[1],  # Required, and never used: this form is read with no prompt.
    "fields": {
        "content": {"content": "text"},
        "tool_calls": {
            "open_pattern": rf"\s*{_COMMON_TAGS[0]}",
            "close": _COMMON_TAGS[1],
            "repeats": True,
            "content": "json",
        },
    },
}


class ToolCallReader:
    """A call that is malformed or cut off is given as the text that it is, with all that follows it."""

    def __init__(self, tokenizer: Any, prompt: str, tools: list[Json], *, parallel: bool) -> None:
        self._own_form = getattr(tokenizer, "response_template", None) is not None
        template, prefix = (None, prompt) if self._own_form else (_COMMON_TEMPLATE, "")
        self._parser = tokenizer.get_response_parser(template, prefix=prefix, tools=tools)
        self._parallel = parallel
        self._unread = ""  # All text since the last that was given out, be it as words or as a call.
        self._failed = False
        self.calls = 0

    @property
    def satisfied(self) -> bool:
        return self.calls > 0 and not self._parallel

    def reads(self, special_token: str) -> bool:
        return self._own_form or special_token in _COMMON_TAGS

    def add(self, text: str, *, last: bool) -> Json:
        """A chunk's `delta`."""
        delta: Json = {}
        try:
            # One character at a time, so that a fault loses nothing that came before it in the same token.
            while text and not self._failed and not self.satisfied:
                self._unread, character, text = self._unread + text[0], text[0], text[1:]
                self._read(self._parser.feed(character), delta)
            if last and not self._failed and not self.satisfied:
                self._read(self._parser.finalize()[1], delta)
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            self._failed, text = True, self._unread + text
        if self._failed and text:
            delta["content"] = delta.get("content", "") + text
        return delta

    def _read(self, events: list[Json], delta: Json) -> None:
        for event in events:
            if event["field"] != "tool_calls":
                if event["type"] == "region_chunk":
                    if event["field"] == "content":
                        delta["content"] = delta.get("content", "") + event["text"]
                    else:
                        delta |= as_reasoning(reasoning_in(delta) + event["text"])
                    self._unread = self._unread.partition(event["text"])[2]
            elif event["type"] == "region_close":
                value = event["value"]
                listed = value if isinstance(value, list) and value else [value]
                functions = [_function(call) for call in listed]
                for function in functions if self._parallel else functions[:1]:
                    call = {"index": self.calls, "id": f"call_{uuid4().hex[:24]}", "type": "function"}
                    delta.setdefault("tool_calls", []).append(call | {"function": function})
                    self.calls += 1
                self._unread = ""


def _function(call: Any) -> Json:
    function = call.get("function", call)
    name, arguments = function["name"], function.get("arguments", {})
    written = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    (
        name + written
    ).encode()  # Raises unless both are text that can be sent: JSON can spell half a character.
    return {"name": name, "arguments": written}
