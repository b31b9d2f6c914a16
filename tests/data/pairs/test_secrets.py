import pytest

from verdigris.core.records import Pair
from verdigris.data.pairs.secrets import redact_pair
from verdigris.data.readers.secrets import redact_text

# Joined here, so that no scanner takes this file for a leak.
NOISE = "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
PEM = "-----BEGIN RSA PRIVATE " + f"KEY-----\n{NOISE}\n{NOISE}"


@pytest.mark.parametrize(
    ("frame", "secret"),
    [
        ("client = OpenAI(api_key='{}')", "sk-proj-" + NOISE),
        ("Use {}.", "sk-ant-api03-" + NOISE),
        ("login({})", "hf_" + NOISE),
        ("token {} leaked", "ghp_" + NOISE),
        ("id: {}", "AKIA" + NOISE[:16].upper()),
        ("aws_secret_access_key = {}\n", NOISE + "/+Zz"),
        ("?key={}&q=1", "AIza" + NOISE[:35]),
        ("{}", "xoxb-" + "1234567890-" + NOISE),
        ("cookie {};", f"eyJ{NOISE}.eyJ{NOISE}.{NOISE}"),
        ("curl -H 'Authorization: Bearer {}'", NOISE),
        ("postgres://admin:{}@db/app", "tr0ub4dor"),
        ('{{"password": "{}"}}', "hunter2!"),
        ('{{\\"client_secret\\": \\"{}\\"}}', NOISE),
        ("export DB_PASSWORD={}\n", "c0rrect-horse"),
        ("My password is {}.", "c0rrecthorse"),
        ("Here:\n{}\nThanks.", PEM + "\nAb==\n-----END RSA PRIVATE KEY-----"),
        ("Cut short: {}\nWhy does it fail?", PEM),
    ],
)
def test_the_secret_goes_and_the_text_around_it_stays(frame, secret):
    cleaned = frame.format("REDACTED")
    assert redact_text(frame.format(secret))[0] == cleaned
    assert redact_text(cleaned) == (cleaned, {})


@pytest.mark.parametrize(
    "text",
    [
        'api_key = os.environ["OPENAI_API_KEY"]',
        "token = tokenizer_for_llama3_models.encode(text)",
        "secret = generate_base64_secret_v2()",
        "password = input('Password 1: ')",
        "def check(password: str) -> bool:",
        "pip install sk-learn-extra-and-friends",
        "the task-a1b2c3d4e5f6g7h8i9j0 queue",
        "postgres://user:${PASSWORD}@host/db and http://localhost:8000/a@b",
        "commit 3f786850e387550fdab836ed7e6dc881de23001b",
        "The bearer of 3 messages passed a basic test.",
        "A file starts with -----BEGIN PRIVATE KEY----- and goes on.",
    ],
)
def test_ordinary_text_and_code_are_left_alone(text):
    assert redact_text(text) == (text, {})


def test_a_secret_named_once_is_removed_from_every_part():
    call = {"function": {"name": "login", "arguments": f'{{"with": "{NOISE}"}}'}}
    pair = Pair(
        prompt=f"API_KEY={NOISE}",
        chosen=[{"role": "assistant", "content": "", "tool_calls": [call]}],
        rejected=f"Try {NOISE}.",
        tests=(f"assert login('{NOISE}')",),
    )
    cleaned, counts = redact_pair(pair)
    assert cleaned.model_dump_json() == pair.model_dump_json().replace(NOISE, "REDACTED")
    assert counts == {"named key": 1}


def test_a_password_that_is_also_a_word_stays_where_it_is_a_word():
    pair = Pair(prompt="Why does postgres://app:postgres@db fail?", chosen="a", rejected="b")
    assert redact_pair(pair)[0].prompt == "Why does postgres://app:REDACTED@db fail?"
