import json
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from verdigris.core.errors import InputError
from verdigris.core.files import write_records
from verdigris.core.records import Interaction
from verdigris.core.settings.pairs import LogSettings
from verdigris.data.readers.logs import read_interactions
from verdigris.data.readers.preferences import read_pairs
from verdigris.data.readers.results import read_both_results
from verdigris.data.readers.set_aside import SetAside
from verdigris.data.readers.task_files import read_tasks

ASKED = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "What is 7 + 8?"}]
REQUEST = {"model": "small", "messages": ASKED}
CALL = {"id": "c1", "type": "function", "function": {"name": "add", "arguments": '{"a": 7}'}}


def completion(*texts, finish_reason="stop"):
    choices = [
        {"message": {"role": "assistant", "content": text}, "finish_reason": finish_reason} for text in texts
    ]
    return {"id": "chatcmpl-1", "object": "chat.completion", "created": 1741082400, "choices": choices}


def write(path, *records):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return str(path)


def read(*paths, **options):
    return list(read_interactions(list(map(str, paths)), LogSettings(max_bad_share=0, **options), SetAside()))


@pytest.fixture
def log(tmp_path):
    return lambda *records, **options: read(write(tmp_path / "log.jsonl", *records), **options)


def test_our_own_records_come_back_whole(tmp_path):
    full = Interaction(
        id="7",
        prompt=ASKED,
        tools=[{"type": "function", "function": {"name": "add"}}],
        field="mathematics",
        problem="sum",
        reference="15",
        tests=("assert True",),
        json_schema={"type": "integer"},
        response="",
        tool_calls=[CALL],
        finish_reason="length",
        correction="15",
        asking="false_claim",
        model="small",
        probability=0.05,
        timestamp=datetime(2025, 3, 4, tzinfo=UTC),
        session="s",
    )
    assert full.model_fields_set == Interaction.model_fields.keys() - {"origin"}
    written = [full, Interaction(id="8", prompt="Who?", response=json.dumps(ASKED))]
    write_records(tmp_path / "log.jsonl", written)
    assert [item.model_copy(update={"origin": None}) for item in read(tmp_path)] == written


def test_loose_types_become_ours(log):
    given = {"id": 7, "prompt": json.dumps(ASKED), "response": 15, "reference": 15.0, "tests": "assert f(1)"}
    [item] = log(given | {"field": "Software Engineering", "timestamp": "2025-03-04 10:00", "correction": ""})
    assert (item.id, item.prompt, item.response, item.reference) == ("7", ASKED, "15", "15")
    assert (item.tests, item.field, item.correction) == (("assert f(1)",), "software_engineering", None)
    assert item.timestamp == datetime(2025, 3, 4, 10, tzinfo=UTC)
    assert log({"prompt": "5 - 5?", "response": 0, "reference": 0})[0].reference == "0"


@pytest.mark.parametrize(
    "written",
    [
        "2025-03-04T11:00:00+01:00",
        " 2025/03/04 10:00",
        "Tue, 04 Mar 2025 05:00:00 -0500",
        "March 4, 2025 10:00 AM",
        1741082400,
        20250304100000,
        "1741082400000",
        1741082400 * 10**9,
    ],
)
def test_times_that_can_mean_only_one_thing(log, written):
    [item] = log({"prompt": "a", "response": "b", "timestamp": written})
    assert item.timestamp == datetime(2025, 3, 4, 10, tzinfo=UTC)


def test_made_up_ids_differ_and_survive_renaming_and_growth(tmp_path):
    record = {"prompt": "a", "response": "b"}
    before = [item.id for item in read(write(tmp_path / "a.jsonl", record, record))]
    after = [item.id for item in read(write(tmp_path / "b.jsonl", record, record, record))]
    assert after[:2] == before
    assert len(set(after)) == 3


def test_columns_map_names_and_dotted_paths(log):
    record = {
        "Q": "7 + 8?",
        "response": {"parts": [{"text": "15"}]},
        "meta": '{"gold": 15}',
        "timestamp": "?",
    }
    columns = {"prompt": "q", "response": "response.parts.-1.text", "reference": "meta.gold", "timestamp": ""}
    [item] = log(record, columns=columns, field="Mathematics")
    assert (item.prompt, item.response, item.reference, item.field) == ("7 + 8?", "15", "15", "mathematics")


def test_a_misspelt_mapping_is_an_error(log):
    with pytest.raises(InputError, match=r'no record has "gould" \(found: prompt, response, gold\)'):
        log({"prompt": "a", "response": "b", "gold": "c"}, columns={"reference": "gould"})
    with pytest.raises(ValueError, match='"output" is not one of our keys'):
        LogSettings(columns={"output": "response"})


@pytest.mark.parametrize(
    "record",
    [
        {"request": REQUEST, "response": completion("15")},
        {"request": json.dumps(REQUEST), "response": json.dumps(completion("15"))},
        {
            "request": {"url": "/v1", "body": REQUEST},
            "response": {"status_code": 200, "body": completion("15")},
        },
        {"request": REQUEST, "response": "15"},
        REQUEST | completion("15"),
        REQUEST | {"response": "15"},
        {"prompt": ASKED, "response": completion("15")},
        {"prompt": ASKED, "completion": [{"role": "assistant", "content": "15"}], "label": False},
        {"messages": [*ASKED, {"role": "assistant", "content": [{"type": "text", "text": "15"}]}]},
        {
            "system": "Be brief.",
            "conversations": [{"from": "human", "value": "What is 7 + 8?"}, {"from": "gpt", "value": "15"}],
        },
        {
            "request": {"instructions": "Be brief.", "input": "What is 7 + 8?"},
            "response": {
                "status": "completed",
                "output": [
                    {"type": "reasoning", "summary": []},
                    {
                        "type": "message",
                        "role": "assistant",
                        "content": [{"type": "output_text", "text": "15"}],
                    },
                ],
            },
        },
        {"request": {"prompt": ASKED}, "response": {"choices": [{"text": "15"}]}},
    ],
)
def test_chat_logs_give_the_same_answer(log, record):
    [item] = log(record | {"reference": "15"})
    assert (item.prompt, item.response, item.reference, item.finish_reason) == (ASKED, "15", "15", "stop")


def test_each_choice_is_an_attempt(log):
    request = REQUEST | {"metadata": {"field": "mathematics", "reference": "15"}}
    found = log({"request": request, "response": completion("15", "16")})
    assert [(item.id, item.response) for item in found] == [("chatcmpl-1/0", "15"), ("chatcmpl-1/1", "16")]
    assert {(item.field, item.reference, item.model) for item in found} == {("mathematics", "15", "small")}
    assert found[0].timestamp == datetime(2025, 3, 4, 10, tzinfo=UTC)


@pytest.mark.parametrize(
    ("response", "finish_reason"),
    [
        (completion("1", finish_reason="length"), "length"),
        (completion("1", finish_reason="content_filter"), "error"),
        ({"error": {"message": "15 requests a minute at most"}}, "error"),
        ({"status_code": 502, "body": "15"}, "error"),
        (
            {
                "object": "response",
                "status": "incomplete",
                "incomplete_details": {"reason": "max_output_tokens"},
            },
            "length",
        ),
    ],
)
def test_unfinished_calls_are_marked(log, response, finish_reason):
    assert log({"request": REQUEST, "response": response})[0].finish_reason == finish_reason


def test_tool_calls_are_alike_in_both_apis(log):
    function = {"name": "add", "parameters": {}}
    chat = {
        "request": REQUEST | {"tools": [{"type": "function", "function": function}]},
        "response": {"choices": [{"message": {"role": "assistant", "content": None, "tool_calls": [CALL]}}]},
    }
    responses = {
        "request": {"input": ASKED, "tools": [{"type": "function"} | function]},
        "response": {"output": [{"type": "function_call", "call_id": "c1"} | CALL["function"]]},
    }
    for item in log(chat, responses):
        assert (item.response, item.tool_calls, item.tools) == ("", [CALL], chat["request"]["tools"])


def batch(folder, question, answer):
    body = {"messages": [{"role": "user", "content": question}]}
    write(folder / "z-input.jsonl", *({"custom_id": name, "url": "/v1", "body": body} for name in "ab"))
    done = {
        "id": "r1",
        "custom_id": "b",
        "response": {"status_code": 200, "body": completion(answer)},
        "error": None,
    }
    expired = {"id": "r2", "custom_id": "a", "response": None, "error": {"message": "expired"}}
    write(folder / "output.jsonl", done, expired)


def test_batch_output_is_joined_to_the_input_in_its_own_folder(tmp_path):
    batch(tmp_path / "1", "7 + 8?", "15")
    batch(tmp_path / "2", "7 + 9?", "16")
    found = [
        (item.id, item.prompt[0]["content"], item.response, item.finish_reason) for item in read(tmp_path)
    ]
    assert found == [
        ("b", "7 + 8?", "15", "stop"),
        ("a", "7 + 8?", "expired", "error"),
        ("b", "7 + 9?", "16", "stop"),
        ("a", "7 + 9?", "expired", "error"),
    ]
    with pytest.raises(InputError, match="Give the batch's input file"):
        read(tmp_path / "1/output.jsonl")
    with pytest.raises(InputError, match="Give its output file"):
        read(tmp_path / "1/z-input.jsonl")
    with pytest.raises(InputError, match="different requests have the custom_id"):
        read(tmp_path / "*/z-input.jsonl", (tmp_path / "1/output.jsonl").rename(tmp_path / "output.jsonl"))


def test_gsm8k_solutions_ignore_the_published_labels(log):
    solutions = {
        name: {"is_correct": name == "small", "solution": f"A: {name}"} for name in ("small", "large")
    }
    found = log({"question": "How many?", "ground_truth": "So 1,200 in all.\nA: 1,200"} | solutions)
    assert [(item.model, item.response) for item in found] == [("small", "A: small"), ("large", "A: large")]
    assert {(item.reference, item.field) for item in found} == {("1200", "mathematics")}
    assert len({item.id for item in found}) == 2


@pytest.mark.parametrize(
    ("record", "message"),
    [
        (
            {"cycles": 2, "results": [{"task_id": "t", "solution_preview": "def"}]},
            "holds no prompt and only the start",
        ),
        ({"prompt": "a", "chosen": "b", "rejected": "c"}, "a preference pair, not an answer"),
        (completion("15"), "a response with no request"),
        ({"messages": ASKED}, "does not end with an answer"),
        ({"prompt": str(ASKED), "response": "15"}, "Python notation"),
        ({"prompt": [{"role": "user", "content": [{"type": "image_url"}]}], "response": "x"}, "image_url"),
        ({"prompt": [{"role": "narrator", "content": "x"}], "response": "x"}, "unknown role 'narrator'"),
    ],
)
def test_what_cannot_be_trained_on_is_refused_with_the_reason(log, record, message):
    with pytest.raises(InputError, match=message):
        log(record)


TRACING = """
import httpx, json, mlflow, openai
mlflow.set_tracking_uri("sqlite:///traces.db")

@mlflow.trace(span_type="CHAT_MODEL")
def model(messages, text):
    return {"choices": [{"message": {"role": "assistant", "content": text}, "finish_reason": "stop"}]}

@mlflow.trace
def guarded(question):
    mlflow.update_current_trace(tags={"field": "mathematics"})
    reply = model([{"role": "system", "content": "Be brief."}, {"role": "user", "content": question}], "15")
    model([{"role": "user", "content": "Is this safe?"}], "yes")
    return {"answer": reply["choices"][0]["message"]["content"]}

@mlflow.trace
def bare(question):
    return "16"

def logged_by_mlflow(question):
    reply = {"choices": [{"message": {"role": "assistant", "content": "17"}, "finish_reason": "stop"}]}
    transport = httpx.MockTransport(lambda _: httpx.Response(200, json=reply))
    client = openai.OpenAI(api_key="x", base_url="http://test", http_client=httpx.Client(transport=transport))
    client.chat.completions.create(model="m", messages=[{"role": "developer", "content": question}])

@mlflow.trace
def agent(request):
    return {"output": [{"type": "message", "content": [{"type": "output_text", "text": "18"}]}]}

mlflow.openai.autolog()
for app in (guarded, bare, logged_by_mlflow, lambda question: agent({"input": question})):
    app("What is 7 + 8?")
    mlflow.flush_trace_async_logging()
    mlflow.log_expectation(trace_id=mlflow.get_last_active_trace_id(), name="expected_response", value="15")
traces = mlflow.search_traces(return_type="list")
open("lines.jsonl", "w").writelines(trace.to_json() + "\\n" for trace in traces)
page = {"traces": [trace.to_dict() for trace in traces], "next_page_token": None}
json.dump(page, open("cli.json", "w"), indent=2)
mlflow.search_traces().to_csv("table.csv")
mlflow.search_traces().drop(columns="trace").to_json("table.json", orient="records")
"""


def test_traces_that_mlflow_itself_exported(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    subprocess.run([sys.executable, "-c", TRACING], cwd=tmp_path, check=True, capture_output=True)
    for name in ("lines.jsonl", "cli.json", "table.csv", "table.json"):
        found = sorted(read(tmp_path / name), key=lambda item: item.response)
        assert [(item.prompt, item.response, item.reference, item.field) for item in found] == [
            (ASKED, "15", "15", "mathematics"),
            ("What is 7 + 8?", "16", "15", "general"),
            ([{"role": "system", "content": "What is 7 + 8?"}], "17", "15", "general"),
            ("What is 7 + 8?", "18", "15", "general"),
        ]
        assert all(item.id.startswith("tr-") and item.timestamp for item in found)


SOUND = [
    {
        "prompt": ASKED,
        "response": "15",
        "correction": "x",
        "tests": ["x"],
        "tools": [{}],
        "tool_calls": [CALL],
    },
    {"request": REQUEST | {"tools": [{"name": "f"}]}, "response": completion("15"), "timestamp": 1741082400},
    {
        "request": {"input": [{"type": "function_call"}]},
        "response": {"output": [{"type": "message", "content": []}]},
    },
    {
        "input": {"data": [{"role": "assistant", "content": "x"}, {"type": "custom_tool_call"}]},
        "instructions": ASKED,
        "output": [{"type": "message", "content": [{"type": "refusal"}]}, {"type": "function_call"}],
    },
    {"messages": [*ASKED, {"role": "assistant", "content": "15", "tool_calls": [CALL]}]},
    {
        "info": {"tags": {}, "assessments": [{"assessment_name": "tests", "expectation": {"value": "x"}}]},
        "data": {
            "spans": [
                {
                    "attributes": {
                        "mlflow.spanType": "LLM",
                        "mlflow.spanInputs": REQUEST,
                        "mlflow.spanOutputs": completion("1"),
                    }
                }
            ]
        },
    },
    {
        "prompt": ASKED,
        "chosen": [{"role": "assistant", "content": "15"}],
        "rejected": "16",
        "weight": 1,
        "details": {},
    },
    {"chosen": [*ASKED, {"role": "assistant", "content": "15"}], "rejected": [*ASKED], "system": "x"},
    {
        "input": REQUEST,
        "preferred_output": [{"role": "assistant", "content": "15"}],
        "non_preferred_output": "1",
    },
    {
        "per_query": [
            {"id": 1, "correct": True, "confidence": 1, "contradictions": 0, "is_adversarial": False}
        ]
    },
    {"task_id": "t", "prompt": "def f():", "test": "x", "entry_point": "f"},
    {"question": "q", "ground_truth": "A: 1", "model": {"solution": "A: 2"}},
]
ODD = [
    None,
    True,
    0,
    -1.5,
    10**30,
    "",
    " ",
    "x",
    "[]",
    "{}",
    [],
    [[]],
    [None],
    ["x"],
    {},
    [{}],
    {"role": None},
]


def spoiled(value, data):
    """The value with one part, at any depth, replaced by something of the wrong sort."""
    if not value or not isinstance(value, dict | list) or data.draw(st.integers(0, 3)) == 0:
        return data.draw(st.sampled_from(ODD))
    key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    copy = value.copy()
    copy[key] = spoiled(value[key], data)
    return copy


@settings(max_examples=600, derandomize=True, deadline=None)
@given(st.sampled_from(SOUND), st.data())
def test_a_spoiled_record_is_read_or_refused_but_never_crashes(tmp_path_factory, record, data):
    path = tmp_path_factory.getbasetemp() / "spoiled.jsonl"
    write(path, spoiled(record, data))
    readers = (lambda p: read_pairs([p]), lambda p: read_both_results(p, p)[0], lambda p: read_tasks(str(p)))
    for reader in (read, *readers):
        try:
            for found in reader(path):
                assert type(found).model_validate_json(found.model_dump_json()) == found
        except InputError as error:
            assert "spoiled.jsonl" in str(error)


SECRET = "sk-" + "Ab3" * 10


@pytest.mark.parametrize(
    "change",
    [
        {"field": SECRET},
        {"timestamp": f"{'x ' * 22}{SECRET}"},
        {"probability": f"{'x ' * 22}{SECRET}"},
        {"prompt": [{"role": SECRET, "content": "x"}]},
        {"prompt": [{"role": "user", "content": [{"type": f"{'x ' * 12}{SECRET}"}]}]},
    ],
)
def test_the_cause_of_a_bad_record_repeats_no_part_of_a_secret(log, change):
    for record in ({"prompt": "?", "response": "!"} | change, {SECRET: "a table with no header"}):
        with pytest.raises(InputError, match=r"(?i)redacted") as caught:
            log(record)
        assert "ab3ab3" not in str(caught.value).lower()


@pytest.mark.parametrize("results", [[], [{"title": "A page that was retrieved"}]])
def test_a_record_that_holds_a_list_is_not_taken_for_a_wrapper(log, results):
    assert len(log(REQUEST | completion("15") | {"results": results})) == 1
    mapped = log(
        {"Query": "?", "said": "!", "results": results}, columns={"prompt": "query", "response": "said"}
    )
    assert [item.response for item in mapped] == ["!"]


def test_a_wrapper_may_share_a_mapped_key_with_its_records(log):
    record = {"prompt": "a", "response": "b", "created": "2025-03-04"}
    [item] = log({"created": "2025-04-01", "records": [record]}, columns={"timestamp": "created"})
    assert item.timestamp == datetime(2025, 3, 4, tzinfo=UTC)


def test_a_date_without_dashes_is_not_a_count_of_seconds(log):
    [item] = log({"prompt": "a", "response": "b", "timestamp": 20250304})
    assert item.timestamp == datetime(2025, 3, 4, tzinfo=UTC)


def test_tests_and_schemas_are_taken_out_of_their_wrappers(log):
    tests, schema = ["assert f('a')", "assert f(2)"], {"type": "integer"}
    [item] = log(
        {"prompt": "a", "response": "b", "tests": str(tests), "json_schema": {"name": "n", "schema": schema}}
    )
    assert (list(item.tests), item.json_schema) == (tests, schema)
