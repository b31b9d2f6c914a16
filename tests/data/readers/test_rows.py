"""Containers: JSON Lines, JSON, CSV and Parquet, zipped or not, sound or damaged."""

import csv
import gzip
import io
import json
import os

import pyarrow
import pyarrow.parquet
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from verdigris.core.errors import InputError
from verdigris.core.settings.pairs import LogSettings
from verdigris.data.readers import json_rows
from verdigris.data.readers.logs import read_interactions
from verdigris.data.readers.paths import find_files
from verdigris.data.readers.rows import read_rows
from verdigris.data.readers.set_aside import SetAside

RECORDS = [
    {"id": "a", "prompt": 'Say "café", twice; please', "response": "  café,\ncafé"},
    {"id": "b", "prompt": "[1] or {2}?", "response": '{"pick": [1]}'},
]
LINES = "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in RECORDS)


def table(separator=",", header=("id", "prompt", "response"), **options):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, **options).writerows([header, *(r.values() for r in RECORDS)])
    return text.getvalue()


def parquet():
    data = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(RECORDS), data)
    return data.getvalue()


def read(tmp_path, name, content, **options):
    (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
    set_aside = SetAside()
    found = read_interactions([str(tmp_path / name)], LogSettings(**options), set_aside)
    return [item.model_dump(include={"id", "prompt", "response"}) for item in found], set_aside


SAVED = {
    "lines.jsonl": LINES,
    "windows.jsonl": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
    "old-mac.jsonl": LINES.replace("\n", "\r"),
    "joined.jsonl": "\ufeff" + LINES.replace("\n", "\n\ufeff"),
    "commas.jsonl": LINES.replace("\n", ",\n"),
    "lines.txt": LINES,
    "lines-named-as.csv": LINES,
    "array.json": json.dumps(RECORDS),
    "indented.json": json.dumps(RECORDS, indent=2),
    "indented.jsonl": "\n".join(json.dumps(record, indent=1) for record in RECORDS),
    "windows.json": json.dumps({"records": RECORDS}, indent=2).replace("\n", "\r\n"),
    "plain.csv": table(),
    "excel.csv": "\ufeffsep=;\r\n" + table(";").replace("café,\n", "café,\r\n"),
    "tabs.tsv": table("\t"),
    "titled.csv": "March answers,,\nExported by hand, with care\n\n" + table() + ",,\n",
    "capitals.csv": table(header=(" ID", "Prompt ", "RESPONSE")),
    "spaced.csv": table("\1", quoting=csv.QUOTE_ALL).replace("\1", ", "),
    "table.parquet": parquet(),
}


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("name", SAVED)
def test_every_way_of_saving_gives_the_same_records(tmp_path, name, zipped):
    content = SAVED[name] if isinstance(SAVED[name], bytes) else SAVED[name].encode()
    records, set_aside = read(tmp_path, name + ".gz" * zipped, gzip.compress(content) if zipped else content)
    assert (records, set_aside.count) == (RECORDS, 0)


values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=30),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.lists(st.fixed_dictionaries({"id": values}), max_size=5),
    st.integers(1, 40),
    st.sampled_from([None, 1]),
)
def test_a_streamed_array_equals_the_standard_parser_wherever_chunks_end(records, chunk, indent):
    text = json.dumps(records, indent=indent)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_rows, "_CHUNK", chunk)
        rows = list(json_rows.json_rows(io.StringIO(text), text))
    assert [row.values for row in rows] == json.loads(text)


def test_places_are_the_lines_that_an_editor_shows(tmp_path):
    for name, places in {"indented.json": [2, 7], "windows.jsonl": [1, 3], "titled.csv": [5, 7]}.items():
        (tmp_path / name).write_bytes(SAVED[name].encode())
        assert [row.place for row in read_rows(tmp_path / name)] == [f"line {line}" for line in places]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"prompt": "cut', "not valid JSON"),
        (b'{"prompt": "x",', "not valid JSON"),
        (b'{"prompt": "caf\xe9", "response": "x"}', "not UTF-8"),
        (b'{"prompt": "\\ud83d", "response": "x"}', "not valid JSON"),
        (b"[INFO] started", "not valid JSON"),
        (b"12", "not a JSON object"),
        (b'{"prompt": ' + b"[" * 100_000, "recursion limit"),
        (b'{"prompt": "x", "output": "y"}', 'no "response" key (found: prompt, output)'),
        (b'{"prompt": "x", "response": "y", "field": "maths"}', 'Did you mean "mathematics"?'),
    ],
    ids=range(9),
)
def test_a_bad_first_line_is_set_aside_with_its_cause(tmp_path, line, cause):
    records, set_aside = read(tmp_path, "log.jsonl", line + b"\n" + LINES.encode())
    [(place, stated)] = set_aside.examples
    assert records == RECORDS
    assert place.endswith("log.jsonl, line 1")
    assert cause in stated


def test_an_unquoted_separator_does_not_shift_cells(tmp_path):
    records, set_aside = read(tmp_path, "log.csv", table() + "c,Hello, world,Hi\n")
    assert records == RECORDS
    assert "4 cells under 3 headings" in set_aside.summary()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("log.jsonl", LINES + "x\n" * 3, r"line 3: not valid JSON.* 3 of the 5 records"),
        ("log.jsonl", LINES.encode("utf-16"), "UTF-16"),
        ("log.jsonl.gz", gzip.compress(LINES.encode())[:-12], "damaged gzip"),
        ("log.parquet", parquet()[:-20], "damaged Parquet"),
        ("log.json", SAVED["indented.json"][:-1], 'no closing "]"'),
        ("log.json", SAVED["indented.json"].replace('"b",', '"b"'), "line 9: not valid JSON"),
        ("log.json", '[{"a":' + "[" * 100_000, "nested too deeply"),
        ("log.csv", table() + 'c,"never closed,x\nd,p,r\n', "line 5: broken quoting"),
        ("log.csv", "prompt,response,Response\na,b,c\n", 'two columns are named "Response"'),
        ("log.csv", "prompt;response;reference\nHalve 25;12.5;12,5\n", '"12,5" reads differently'),
        ("log.csv", "prompt,response,timestamp\na,b,01/02/2025\n", "--column timestamp="),
        ("log.csv", "prompt,response,timestamp\na,b,45720.4\n", "not plainly one time"),
    ],
    ids=range(12),
)
def test_an_unreadable_file_is_an_error_that_names_the_cause(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, name, content)


def test_an_overlong_record_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(json_rows, "MAX_RECORD_CHARACTERS", 50)
    with pytest.raises(InputError, match="line 1: a record is longer than"):
        read(tmp_path, "log.jsonl", LINES)


def test_bad_records_are_all_counted_but_few_are_held(tmp_path):
    _, set_aside = read(tmp_path, "log.jsonl", LINES + "x\n" * 500, max_bad_share=0.999)
    assert (set_aside.count, len(set_aside.examples)) == (500, 20)
    assert set_aside.summary().endswith("and 480 more")


def test_folders_and_globs_list_each_data_file_once(tmp_path):
    for name in ("b.jsonl", "a/c.CSV.gz", "run[1].json", "notes.md", ".cache/d.jsonl"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    found = find_files([tmp_path / "run[1].json", tmp_path / "*.jsonl", tmp_path])
    assert [file.name for file in found] == ["run[1].json", "b.jsonl", "c.CSV.gz"]


def test_paths_that_give_no_file_are_errors(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, message in {
        "nothing*": "no such file",
        "": r"no \.jsonl",
        "pipe": "not a regular file",
    }.items():
        with pytest.raises(InputError, match=message):
            find_files([tmp_path / name])
