"""MLflow traces, as `Trace.to_json`, `mlflow traces search` and a saved `search_traces` table give them."""

from typing import Any

from pydantic_core import from_json

from .chat import is_message, read_answer
from .openai_logs import answers_to, body_of, read_exchange, read_replies, read_request, without_blanks
from .row import Values
from .set_aside import BadRecordError
from .values import decoded, dig, found_keys, objects_in, strings_in

_INPUT_NAMES = ("question", "query", "user_input", "message", "text", "inputs")
_OUTPUT_NAMES = ("response", "answer", "output", "content", "text", "result")
_EXPECTATIONS = {"expected_response": "reference", "expected_answer": "reference"} | {
    key: key for key in ("reference", "tests", "correction", "json_schema")
}


def is_trace(values: Values) -> bool:
    keys = values.keys()
    return {"info", "data"} <= keys or (
        "trace_id" in keys and not keys.isdisjoint(("trace", "trace_metadata"))
    )


def read_trace(values: Values) -> list[Values]:
    trace = whole if isinstance(whole := decoded(values.get("trace")), dict) else values
    info = info if isinstance(info := decoded(trace.get("info", trace)), dict) else {}
    spans = objects_in(dig(trace, "data.spans") or decoded(trace.get("spans")))
    if root := next(
        (span for span in spans if not (span.get("parent_span_id") or span.get("parent_id"))), None
    ):
        inputs, outputs = _attribute(root, "spanInputs"), _attribute(root, "spanOutputs")
    elif "request" in trace:
        inputs, outputs = decoded(trace["request"]), decoded(trace.get("response"))
    else:
        raise BadRecordError(
            "the trace has no spans, and its previews may be cut short. Export it with spans."
        )
    details = {
        "id": info.get("trace_id") or info.get("request_id"),
        "timestamp": info.get("request_time") or info.get("timestamp_ms"),
        "session": dig(dig(info, "trace_metadata"), "mlflow.trace.session"),
        "field": dig(info, "tags.field"),
        "problem": dig(info, "tags.problem"),
        "finish_reason": None if info.get("state", info.get("status")) in ("OK", None) else "error",
    }
    answers = _model_call(spans, outputs) or _whole_call(inputs, outputs)
    return [answer | without_blanks(details) | _expectations(info) for answer in answers]


def _attribute(span: Values, name: str) -> Any:
    """MLflow stores each attribute as JSON text."""
    value = dig(span.get("attributes"), f"mlflow.{name}")
    try:
        return from_json(value) if isinstance(value, str) else value
    except ValueError:
        return value


def _model_call(spans: list[Values], outputs: Any) -> list[Values]:
    """The call whose words became the trace's output. Its prompt is what the model saw, context and all."""
    delivered = {text.strip() for text in strings_in(outputs)}
    for span in reversed(spans):
        request, response = _attribute(span, "spanInputs"), _attribute(span, "spanOutputs")
        if _attribute(span, "spanType") in ("CHAT_MODEL", "LLM") and isinstance(request, dict):
            answers = read_exchange(request, response) if isinstance(response, dict) else []
            words = read_answer(answers[0]["response"], "response") if answers else ""
            words = words if isinstance(words, str) else words[0]["content"]
            if words and answers[0]["prompt"] and words.strip() in delivered:
                return answers
    return []


def _whole_call(inputs: Any, outputs: Any) -> list[Values]:
    if isinstance(inputs, dict):  # An agent's `predict` takes the whole request as one argument.
        inputs = body_of(inputs.get("request")) or inputs
    asked = read_request(inputs) if isinstance(inputs, dict) else {"prompt": inputs}
    if not asked["prompt"] and isinstance(inputs, dict):
        asked["prompt"] = _only_text(inputs, _INPUT_NAMES, "inputs")
    if not isinstance(outputs, dict) or is_message(outputs):
        return [asked | {"response": outputs}]
    replies = read_replies(outputs) or [{"response": _only_text(outputs, _OUTPUT_NAMES, "outputs")}]
    return answers_to(asked, replies)


def _only_text(values: Values, usual_names: tuple[str, ...], what: str) -> Any:
    for name in (*usual_names, *(values if len(values) == 1 else ())):
        if name in values:
            return values[name]
    raise BadRecordError(
        f"cannot tell which of the trace's {what} is the text ({found_keys(values)}). "
        "Map it with --column prompt=DOTTED.PATH and --column response=DOTTED.PATH."
    )


def _expectations(info: Values) -> Values:
    """Ground truth that was attached to the trace, unless a later assessment overrode it."""
    found: Values = {}
    for assessment in objects_in(decoded(info.get("assessments"))):
        key = _EXPECTATIONS.get(str(assessment.get("assessment_name")))
        if key and assessment.get("valid", True) and (expectation := assessment.get("expectation")):
            found[key] = dig(expectation, "serialized_value.value") or dig(expectation, "value")
    return found
