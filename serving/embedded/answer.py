"""One of a request's answers as OpenAI's objects: in parts for a stream, and joined."""

from collections import deque
from collections.abc import Sequence

from ...core.records import FinishReason
from ...inference.sampling import Choice
from ..chat_model import Json, as_reasoning, reasoning_in
from .request import Parameters
from .text import Characters, StopStrings, Vocabulary
from .tool_calls import ToolCallReader


class Answer:
    def __init__(
        self, index: int, request: Parameters, vocabulary: Vocabulary, tools: ToolCallReader | None
    ) -> None:
        self._index, self._request, self._vocabulary, self._tools = index, request, vocabulary, tools
        special = vocabulary.special
        hidden = {token for token, text in special.items() if not tools.reads(text)} if tools else special
        self._characters, self._stops = Characters(vocabulary, hidden), StopStrings(request.stop)
        # Log-probabilities spell their tokens, so each waits until the text has been sent up to its end.
        self._unplaced: list[Choice] = []
        self._unsent: deque[tuple[int, Choice]] = deque()
        self._written = self._sent = 0
        self.tokens = 0
        self.finish_reason: str | None = None

    def add(self, choice: Choice, ending: FinishReason | None) -> list[Json]:
        """The chunks' choices that this token makes, which may be none yet."""
        self.tokens += 1
        text = self._sendable(choice, ending)
        if self._stops.found:
            ending = "stop"
        delta: Json = {"content": text} if text else {}
        self.finish_reason = ending
        if self._tools:
            delta = self._tools.add(text, last=ending is not None)
            if self._tools.satisfied or (self._tools.calls and ending == "stop"):
                self.finish_reason = "tool_calls"
        entries: list[Json] = []
        while self._unsent and self._unsent[0][0] <= self._sent:
            entries.append(self._vocabulary.logprob_entry(self._unsent.popleft()[1]))
        # The role comes by itself: the openai package counts a first chunk's log-probabilities twice.
        parts = [self._part({"role": "assistant", "content": ""}, [], None)] if self.tokens == 1 else []
        if delta or entries or self.finish_reason:
            parts.append(self._part(delta, entries, self.finish_reason))
        return parts

    def _part(self, delta: Json, entries: list[Json], finish_reason: str | None) -> Json:
        logprobs = {"content": entries, "refusal": None} if self._request.logprobs else None
        return {"index": self._index, "delta": delta, "logprobs": logprobs, "finish_reason": finish_reason}

    def _sendable(self, choice: Choice, ending: FinishReason | None) -> str:
        text = ""
        if ending != "stop":  # The stop token is no part of the answer.
            text = self._characters.add(choice.token)
            if self._request.logprobs:
                self._unplaced.append(choice)
        if ending:
            text += self._characters.rest()
        self._written += len(text)
        if ending or not self._characters.holding:
            self._unsent.extend((self._written, placed) for placed in self._unplaced)
            self._unplaced.clear()
        text = self._stops.add(text, last=ending is not None)
        self._sent += len(text)
        return text


def joined(parts: Sequence[Json]) -> Json:
    """A completion's choice, from all the parts of one answer."""
    deltas, last = [part["delta"] for part in parts], parts[-1]
    content = "".join(delta.get("content", "") for delta in deltas)
    message: Json = {"role": "assistant", "content": content, "refusal": None}
    message |= as_reasoning("".join(map(reasoning_in, deltas)))
    if calls := [call for delta in deltas for call in delta.get("tool_calls", ())]:
        message["tool_calls"] = [{key: call[key] for key in ("id", "type", "function")} for call in calls]
        message["content"] = content or None
    logprobs = last["logprobs"] and last["logprobs"] | {
        "content": [entry for part in parts for entry in part["logprobs"]["content"]]
    }
    return {
        "index": last["index"],
        "message": message,
        "logprobs": logprobs,
        "finish_reason": last["finish_reason"],
    }
