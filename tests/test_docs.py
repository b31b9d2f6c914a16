"""What the manual names must exist: pages, headings, commands, flags, make targets and settings."""

import json
import re
from pathlib import Path
from typing import get_args, get_origin

import pytest
import yaml
from markdown_it import MarkdownIt
from pydantic import BaseModel
from typer.main import get_command

from verdigris.core.settings.root import Settings
from verdigris.pipeline.cli import app

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    ROOT / "CHANGELOG.md",
    *sorted(ROOT.glob("docs/**/*.md")),
    *sorted(ROOT.glob("notebooks/*.ipynb")),
]
CLI = get_command(app)
FILE_ENDINGS = {"db", "json", "jsonl", "md", "py", "safetensors", "txt", "yaml"}

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def tokens_of(page):
    text = page.read_text(encoding="utf-8")
    if page.suffix == ".ipynb":
        cells = json.loads(text)["cells"]
        text = "\n\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")
    return [
        each
        for block in MarkdownIt().enable("table").parse(text)
        for each in (block, *(block.children or ()))
    ]


def anchors_of(page):
    """As GitHub makes them. It numbers a repeated heading, so the bare name leads to the first."""
    tokens = tokens_of(page)
    titles = [tokens[place + 1].content for place, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def shown_after(program, tokens):
    """The words after each use of a program, in a code span or at the start of a shell command."""
    for token in tokens:
        if token.type == "code_inline" or (
            token.type == "fence" and token.info in ("", "sh", "bash", "console")
        ):
            text = re.sub(r"#.*", "", token.content.replace("\\\n", " "))
            for rest in re.findall(rf"(?m)(?:^|\$ |&& |\| |bin/){program} ([^|&;>\n]*)", text):
                yield re.sub(r"\"[^\"]*\"|'[^']*'", "TEXT", rest).split()


def is_command(words):
    command = CLI
    while words and hasattr(command, "commands") and re.fullmatch(r"[a-z][a-z-]*", words[0]):
        name, *words = words
        if (command := command.commands.get(name)) is None:
            return False
    known = {"--help", *(flag for each in command.params for flag in (*each.opts, *each.secondary_opts))}
    given = " ".join(words)
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", given)) <= known and all(
        is_setting(key.split(".")) for key in re.findall(r"--set ([a-z][\w.]*)=", given)
    )


def is_target(name):
    if benchmark := re.fullmatch(r"bench-(\w+)", name):
        path = ROOT / "benchmarks" / benchmark[1]
        return name == "bench-NAME" or path.with_suffix(".py").exists() or (path / "__main__.py").exists()
    makefile = (ROOT / "Makefile").read_text().replace("\\\n", " ")
    return name in " ".join(re.findall(r"(?m)^(?:COMMANDS :=|\.PHONY:)(.*)", makefile)).split()


def is_setting(parts, kind=Settings):
    if not parts:
        return True
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        field = kind.model_fields.get(parts[0])
        return field is not None and is_setting(parts[1:], field.annotation)
    if get_origin(kind) is dict:
        return is_setting(parts[1:], get_args(kind)[1])
    return any(is_setting(parts[parts[0].isdigit() :], each) for each in get_args(kind))


@every_page
def test_links_lead_to_a_file_and_a_heading(page):
    links = [token.attrs.get("href") or token.attrs.get("src") for token in tokens_of(page)]
    broken = []
    for link in links:
        if link and not re.match(r"\w+:", link):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(link)
    assert not broken


@every_page
def test_commands_flags_and_make_targets_exist(page):
    tokens = tokens_of(page)
    assert not [words for words in shown_after("verdigris", tokens) if not is_command(words)]
    assert not [words for words in shown_after("make", tokens) if not is_target(words[0])]


@every_page
def test_settings_exist_and_their_examples_load(page):
    tokens = tokens_of(page)
    spans = [re.match(r"\w+(\.\w+)+", token.content) for token in tokens if token.type == "code_inline"]
    # What is called is a method of a Python object that shares its name with a section.
    names = [span[0].split(".") for span in spans if span and not span.string[span.end() :].startswith("(")]
    keys = [parts for parts in names if parts[0] in Settings.model_fields and parts[-1] not in FILE_ENDINGS]
    assert not [".".join(parts) for parts in keys if not is_setting(parts)]
    for token in tokens:
        if token.type == "fence" and token.info == "yaml":
            Settings.model_validate(yaml.safe_load(token.content))


def test_pages_that_comments_and_messages_name_exist():
    files = [*ROOT.glob("configs/*/*.yaml"), *ROOT.glob("configs/schedulers/*"), *ROOT.glob("configs/*.yaml")]
    for folder in ("core", "data", "examples", "inference", "pipeline", "promotion", "serving", "training"):
        files += (ROOT / folder).rglob("*.py")
    named = {name for file in files for name in re.findall(r"docs/[\w/]+\.md", file.read_text("utf-8"))}
    assert named
    assert not [name for name in named if not (ROOT / name).exists()]


def test_what_does_not_exist_is_noticed():
    text = (
        "`verdigris schedule pause --reason 'a --b'`\n```\nX\n.venv/bin/verdigris cycle --forse  # --new\n```"
    )
    tokens = [each for block in MarkdownIt().parse(text) for each in (block, *(block.children or ()))]
    assert [is_command(words) for words in shown_after("verdigris", tokens)] == [True, False]
    assert not any(
        is_command(line.split()) for line in ("cycel", "schedule stop", "cycle --set train.epoch=1")
    )
    assert not any(map(is_target, ("demos", "bench-nothing")))
    assert not any(is_setting(key.split(".")) for key in ("train.epoch", "suites.0.colect", "seed.value"))
    assert all(is_setting(key.split(".")) for key in ("suites.0.collect", "serve.upstream.servers.any.url"))
