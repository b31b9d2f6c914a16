import pytest

from verdigris.core.errors import InputError
from verdigris.core.records import Question
from verdigris.inference.chat import ChatFormat

LINE_BREAKS = (
    "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}</s>\n{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)


def texts(tokenizer, question, answer):
    return tuple(tokenizer.decode(part) for part in ChatFormat(tokenizer, None).exchange(question, answer))


@pytest.mark.parametrize("adds", ["$A", "<s> $A", "<s> $A </s>"])
def test_one_bos_and_one_eos_whatever_the_tokenizer_adds(make_tokenizer, adds):
    assert texts(make_tokenizer(adds=adds), Question(prompt="Hi"), "yes") == (
        "<s><|user|>Hi</s><|assistant|>",
        "yes</s>",
    )
    opening = "<s>" if "<s>" in adds else ""
    assert texts(make_tokenizer(None, adds), Question(prompt="Hi"), " yes</s>") == (
        f"{opening}Hi",
        " yes</s>",
    )


def test_no_answer_token_is_lost_after_a_prompt_that_ends_in_a_space(make_tokenizer):
    tokenizer = make_tokenizer(template=None)
    assert len(tokenizer.encode(" yes", add_special_tokens=False)) == 1
    assert texts(tokenizer, Question(prompt="The answer is "), "yes") == ("<s>The answer is ", "yes</s>")


def test_the_answer_ends_at_its_stop_token(make_tokenizer):
    assert texts(make_tokenizer(LINE_BREAKS), Question(prompt="Hi"), "yes\n")[1] == "yes\n</s>"


def test_turns_tools_and_tool_calls(make_tokenizer):
    call = {"id": "1", "type": "function", "function": {"name": "add", "arguments": '{"a": 1}'}}
    asked = {"role": "assistant", "content": None, "tool_calls": [call]}
    parts = [{"type": "text", "text": "Add"}]
    turns = [{"role": "user", "content": parts}, asked, {"role": "tool", "content": "1"}]
    rendered = '{"name": "add", "arguments": {"a": 1}}</s>'
    assert texts(make_tokenizer(), Question(prompt=turns, tools=[{"name": "add"}]), [asked]) == (
        '<s><|system|>[{"name": "add"}]</s>'
        f"<|user|>Add</s><|assistant|>{rendered}<|tool|>1</s><|assistant|>",
        rendered,
    )


def test_a_template_that_refuses_is_an_input_error(make_tokenizer):
    with pytest.raises(InputError, match="no system role"):
        texts(make_tokenizer("{{ raise_exception('no system role') }}"), Question(prompt="Hi"), "yes")
