from collections import Counter

import pytest
import torch
from peft import BdLoraConfig, LoraConfig, get_peft_model
from transformers import TopPLogitsWarper

from verdigris.core.errors import InputError, VerdigrisError
from verdigris.core.records import Question
from verdigris.core.settings.models import DecodingSettings
from verdigris.inference.attention import Layer
from verdigris.inference.decode_cache import DecodeCache
from verdigris.inference.decoders import Opening, PackedDecoder
from verdigris.inference.generation import generate
from verdigris.inference.sampling import Sampling, choose

SYSTEM = {"role": "system", "content": "Give the answer, please."}
QUESTIONS = [
    *(
        Question(prompt=[SYSTEM, {"role": "user", "content": f"What is {n}?" + " Now." * n}])
        for n in range(9)
    ),
    *[Question(prompt=[SYSTEM, {"role": "user", "content": "Twice"}])] * 2,
    Question(prompt="A long one. " * 40),
]


@pytest.mark.parametrize("batch_size", [64, 3])
def test_greedy_answers_equal_transformers(
    architecture, batch_size, tiny_model, random_adapter, load, load_plain
):
    base = tiny_model(architecture)
    adapter = random_adapter(base)
    model, oracle = load(base), load_plain(base, adapter)
    model.use(adapter)
    model.chat.stops = list(range(1, 320, 9))  # Rows then end at many different steps.
    replies = generate(model, QUESTIONS, DecodingSettings(max_new_tokens=14, batch_size=batch_size))
    for question, reply in zip(QUESTIONS, replies, strict=True):
        prompt = torch.tensor([model.chat.prompt(question)])
        expected = oracle.generate(
            input_ids=prompt,
            max_new_tokens=14,
            do_sample=False,
            eos_token_id=model.chat.stops,
            output_logits=True,
            return_dict_in_generate=True,
        )
        tokens = expected.sequences[0, prompt.shape[1] :].tolist()
        stopped = tokens[-1] in model.chat.stops
        assert reply.text == model.chat.text(tokens[:-1] if stopped else tokens)
        assert reply.finish_reason == ("stop" if stopped else "length")
        logprobs = [step.log_softmax(-1).max().item() for step in expected.logits]
        assert reply.token_logprobs == pytest.approx(logprobs, abs=2e-4)


@torch.no_grad()
def test_a_kept_opening_is_not_run_again_and_changes_no_logit(tiny_model, load, monkeypatch):
    model = load(tiny_model("qwen2"))
    first, second = (model.chat.prompt(question) for question in QUESTIONS[:2])
    opening, expected = Opening(first[:12]), PackedDecoder(model, [second], 1).start()
    PackedDecoder(model, [first], 1, opening).start()
    monkeypatch.delattr("verdigris.inference.decoders.SharedPrefill")
    torch.testing.assert_close(
        PackedDecoder(model, [second], 1, opening).start(), expected, atol=1e-4, rtol=0
    )


def test_blue_and_green_share_one_base(tiny_model, random_adapter, load):
    base, settings = tiny_model(), DecodingSettings(max_new_tokens=6)
    versions = [None, random_adapter(base, seed=1), random_adapter(base, seed=2)]
    shared, answers = load(base), set()
    for version in versions * 2:
        alone = load(base)
        for model in (shared, alone):
            model.use(version)
        replies = generate(shared, QUESTIONS, settings)
        assert replies == generate(alone, QUESTIONS, settings)
        answers.add(tuple(replies))
    assert len(answers) == 3


def test_samples_follow_the_models_distribution(tiny_model, load, load_plain):
    model, question = load(tiny_model()), QUESTIONS[0]
    logits = load_plain(tiny_model())(input_ids=torch.tensor([model.chat.prompt(question)])).logits[0, -1]
    model.chat.text = lambda tokens: str(tokens)

    def draw(seed):
        return generate(
            model, [question] * 3000, DecodingSettings(max_new_tokens=1), temperature=0.5, seed=seed
        )

    counts = Counter(reply.text for reply in draw(0))
    chances, tokens = (logits / 0.5).softmax(-1).topk(4)
    assert [counts[str([token])] / 3000 for token in tokens.tolist()] == pytest.approx(
        chances.tolist(), abs=0.025
    )
    assert draw(0) == draw(0) != draw(1)


def test_the_context_limit_fails_one_call_and_not_the_batch(tiny_model, load):
    model = load(tiny_model("gpt2", max_position_embeddings=32))
    model.chat.stops = [319]
    questions = [Question(prompt="x" * length) for length in (40, 25, 2)]
    replies = generate(model, questions, DecodingSettings(max_new_tokens=10))
    assert [(reply.finish_reason, len(reply.token_logprobs)) for reply in replies] == [
        ("error", 0),
        ("length", 3),
        ("length", 10),
    ]


def test_an_adapter_of_another_shape_is_refused_and_leaves_the_model_usable(tiny_model, random_adapter, load):
    model, settings = load(tiny_model()), DecodingSettings(max_new_tokens=3)
    before = generate(model, QUESTIONS, settings)
    for other in (tiny_model(num_hidden_layers=3), tiny_model(intermediate_size=64)):
        with pytest.raises(InputError, match="does not fit this base"):
            model.use(random_adapter(other))
    assert generate(model, QUESTIONS, settings) == before


@pytest.mark.parametrize(
    ("options", "is_plain"),
    [
        ({"use_rslora": True, "rank_pattern": {"q_proj": 2}, "alpha_pattern": {"v_proj": 64}}, True),
        ({"use_dora": True}, False),
        ({"modules_to_save": ["norm"]}, False),
        ({"target_modules": ["q_proj", "lm_head"]}, False),
        ({"target_modules": ["q_proj", "embed_tokens"]}, False),
        ({"use_bdlora": BdLoraConfig(["q_proj"], ["v_proj"], nblocks=2)}, False),
    ],
)
def test_other_peoples_adapters_run_as_in_peft_or_are_refused(
    options, is_plain, tiny_model, load, load_plain, tmp_path
):
    config = LoraConfig(
        **{"r": 4, "target_modules": ["q_proj", "v_proj"], "init_lora_weights": False} | options
    )
    oracle, model = get_peft_model(load_plain(tiny_model()), config), load(tiny_model())
    oracle.save_pretrained(tmp_path, save_embedding_layers=False)
    if not is_plain:
        with pytest.raises(InputError, match="only plain LoRA"):
            model.use(tmp_path)
        return
    model.use(tmp_path)
    (reply,) = generate(model, QUESTIONS[:1], DecodingSettings(max_new_tokens=1))
    logits = oracle(input_ids=torch.tensor([model.chat.prompt(QUESTIONS[0])])).logits[0, -1]
    assert reply.token_logprobs[0] == pytest.approx(logits.log_softmax(-1).max().item(), abs=2e-4)


def test_a_temperature_next_to_zero_is_greedy():
    assert choose(torch.tensor([[0.0, 2.0, 1.0]]), [Sampling(1e-60)], torch.tensor([[0.5]]))[0].token == 1


def test_decoding_in_half_precision_tells_large_scores_apart():
    torch.manual_seed(0)
    query, states = (torch.randn(2, 1, 16) + 8).bfloat16(), torch.randn(2, 2, 13, 16).bfloat16()
    states[0] = states[0] / 8 + 8  # Keys with a large common part, as a key bias gives.
    cache = DecodeCache(4, [8], 1, torch.device("cpu"))
    cache.shared[0] = states[:, :, :4]
    cache.store_prompts(0, torch.zeros(8, dtype=torch.long), torch.arange(8), states[:, :, 4:12])
    found = cache.attend(Layer(0, 0.25, None, None), query, *states[:, :, 12:])
    expected = torch.nn.functional.scaled_dot_product_attention(query.float(), *states.float())
    torch.testing.assert_close(found.float(), expected.transpose(0, 1), atol=0.02, rtol=0)


@pytest.mark.parametrize("top_p", [0.0, 0.3, 0.9])
def test_evenly_spread_draws_give_the_nucleus_of_transformers(top_p):
    logits = torch.randn(1, 50, generator=torch.Generator().manual_seed(0)) * 2
    draws = (torch.arange(2000.0)[:, None] + 0.5) / 2000
    choices = choose(logits.repeat(2000, 1), [Sampling(0.7, top_p)] * 2000, draws)
    shares = torch.tensor([choice.token for choice in choices]).bincount(minlength=50) / 2000
    expected = TopPLogitsWarper(top_p)(None, logits / 0.7).softmax(-1)[0]
    torch.testing.assert_close(shares, expected, atol=1e-3, rtol=0)


def test_logits_that_overflow_fail_the_run(tiny_model, load):
    model = load(tiny_model())
    model.network.lm_head.weight[7] = torch.inf
    with pytest.raises(VerdigrisError, match="overflowed"):
        generate(model, QUESTIONS, DecodingSettings(max_new_tokens=2))
