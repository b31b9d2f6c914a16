"""Tell a log record's format by its keys, and restate it as answers in our own keys."""

from collections.abc import Callable

from ...core.records import Interaction
from .chat import read_text
from .gsm8k import is_model_solutions, model_solutions
from .mlflow_traces import is_trace, read_trace
from .openai_batches import is_batch_result
from .openai_logs import body_of, read_exchange, read_replies, read_request, without_blanks
from .preferences import is_pair
from .row import ATTEMPT, Values
from .set_aside import BadRecordError
from .values import dig, is_absent, label

_STATED_KEYS = Interaction.model_fields.keys() - {"prompt", "response"}


def answers_in(values: Values, batch_request: Callable[[str | None], Values]) -> list[Values]:
    """Our own keys, such as `reference`, may stand beside any format, and outrank what that format says."""
    answers = _restated(values, batch_request)
    if answers is None:
        return [values]
    stated = without_blanks({key: values[key] for key in _STATED_KEYS & values.keys()})
    if is_batch_result(values):
        stated["id"] = values["custom_id"]
    answers = [answer | stated for answer in answers]
    if len(answers) == 1:
        return answers
    return [{ATTEMPT: index} | answer for index, answer in enumerate(answers)]


def _restated(values: Values, batch_request: Callable[[str | None], Values]) -> list[Values] | None:
    if "solution_preview" in values:
        raise BadRecordError(
            "a harness log of the Adaptive Utility Agent holds no prompt and only the start of each answer, "
            "so nothing can be checked or trained on. Give its pair files, or log whole answers."
        )
    if is_pair(values):
        raise BadRecordError(
            "this is a preference pair, not an answer. Give it to `verdigris pairs` in a pair file."
        )
    if not is_absent(values.get("prompt")):
        # Only a parsed object counts: as text, the same JSON could be a model's answer.
        replies = read_replies(response) if isinstance(response := values.get("response"), dict) else []
        return [reply | {"prompt": values["prompt"]} for reply in replies] or None
    if is_trace(values):
        return read_trace(values)
    if is_model_solutions(values):
        return model_solutions(values)
    if is_batch_result(values):
        return _exchange(batch_request(label(values["custom_id"])), values)
    if request := body_of(values.get("request")) or body_of(values.get("body")):
        return _exchange(request, values)
    turns = values.get("messages") or values.get("conversations")
    if not is_absent(turns):
        if "response" in values or "choices" in values:
            return _exchange(
                values | {"messages": read_text(turns, "messages")}, {"response": values} | values
            )
        return [_conversation(values | {"messages": read_text(turns, "messages")})]
    if "choices" in values:
        raise BadRecordError('a response with no request. Log both, as {"request": ..., "response": ...}.')
    return None


def _exchange(request: Values, values: Values) -> list[Values]:
    response = values.get("response")
    status = dig(response, "status_code")
    failure = f"HTTP {status}" if isinstance(status, int) and status >= 400 else None
    if answers := read_exchange(request, body_of(response), values.get("error") or failure):
        return answers
    if "response" not in values or (isinstance(response, dict) and "role" not in response):
        raise BadRecordError(
            'no "response" with "choices", "output" or "error". Map one with --column response=PATH.'
        )
    return [read_request(request) | {"response": response}]


def _conversation(values: Values) -> Values:
    """A whole chat, whose last turn is the answer."""
    messages = values["messages"]
    if isinstance(messages, str) or messages[-1]["role"] != "assistant":
        raise BadRecordError(
            'the conversation does not end with an answer. Add the assistant\'s turn, or a "response".'
        )
    return read_request(values | {"messages": messages[:-1]}) | {"response": messages[-1]}
