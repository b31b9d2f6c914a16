"""Tell a log record's format by its keys, and restate it as answers in our own keys."""

from collections.abc import Callable

from ...core.records import Interaction
from .chat import read_text
from .gsm8k import is_model_solutions, model_solutions
from .mlflow_traces import is_trace, read_trace
from .openai_batches import is_batch_result
from .openai_logs import body_of, is_response, read_exchange, read_request, unpaged, without_blanks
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
        return _beside_prompt(values)
    if is_trace(values):
        return read_trace(values)
    if is_model_solutions(values):
        return model_solutions(values)
    if is_batch_result(values):
        return _exchange(batch_request(label(values["custom_id"])), values)
    if request := body_of(values.get("request")) or body_of(values.get("body")):
        return _exchange(request, values)
    return _side_by_side(values)


def _beside_prompt(values: Values) -> list[Values] | None:
    if "completion" in values and "response" not in values:  # TRL's name for it.
        return [{"prompt": values["prompt"], "response": values["completion"]}]
    # Only a parsed object counts: as text, the same JSON could be a model's answer.
    if isinstance(response := values.get("response"), dict):
        return read_exchange({"prompt": values["prompt"]}, response) or None
    return None


def _side_by_side(values: Values) -> list[Values] | None:
    """The keys of a request, in one record with those of its response."""
    is_reply = "choices" in values or is_response(values)
    if not is_absent(turns := values.get("messages") or values.get("conversations")):
        values = values | {"messages": read_text(unpaged(turns), "messages")}
        if not is_reply and "response" not in values:
            return [_conversation(values)]
    elif is_absent(values.get("input")):
        if is_reply:
            raise BadRecordError(
                'a response with no request. Log both, as {"request": ..., "response": ...}.'
            )
        return None
    elif not (is_reply or is_response(body_of(values.get("response")))):
        return None
    return _exchange(values, {"response": values} | values)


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
