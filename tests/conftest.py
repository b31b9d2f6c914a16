"""Tiny models with random weights and a real tokenizer, made here so that nothing is downloaded."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from functools import partial
from pathlib import Path

import pytest

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

CHAT_TEMPLATE = (
    "{{ bos_token }}{% if tools %}<|system|>{{ tools | tojson }}{{ eos_token }}{% endif %}"
    "{% for message in messages %}<|{{ message.role }}|>{{ message.content }}"
    "{% for call in message.tool_calls or [] %}{{ call.function | tojson }}{% endfor %}"
    "{{ eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
SHAPE = {
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 1024,
    # Large enough that attention is far from uniform, so that a wrong mask changes the result.
    "initializer_range": 0.15,
}
MIXED_LAYERS = {"sliding_window": 9, "layer_types": ["sliding_attention", "full_attention"]}
ARCHITECTURES = {
    "llama": {},
    "qwen2": {"use_sliding_window": True, **MIXED_LAYERS},
    "qwen3": {},
    "mistral": {"sliding_window": 9},
    "gemma": {},
    "gemma2": {"attn_logit_softcapping": 0.5, "final_logit_softcapping": 2.0, **MIXED_LAYERS},
    "gemma3_text": MIXED_LAYERS,
    # These two are not packed: one scales its logits, and one has dropout and learned positions.
    "granite": {"logits_scaling": 3.0},
    "gpt2": {},
}


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["VERDIGRIS_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    os.environ.pop("VERDIGRIS_CONFIG", None)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no CUDA device")


@pytest.fixture(scope="session")
def make_tokenizer():
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
    from transformers import PreTrainedTokenizerFast

    def make(template=CHAT_TEMPLATE, adds="<s> $A"):
        tokenizer = Tokenizer(models.BPE())
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = decoders.ByteLevel()
        trainer = trainers.BpeTrainer(
            vocab_size=320,
            special_tokens=["<s>", "</s>", "<|system|>", "<|user|>", "<|assistant|>", "<|tool|>"],
            initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
            show_progress=False,
        )
        tokenizer.train_from_iterator(
            ["What is the answer? The answer is yes, the answer is no."] * 4, trainer
        )
        tokenizer.post_processor = processors.TemplateProcessing(
            adds, special_tokens=[("<s>", 0), ("</s>", 1)]
        )
        # Padding equal to EOS is the usual trap, so every test runs with it.
        return PreTrainedTokenizerFast(
            tokenizer_object=tokenizer,
            bos_token="<s>",
            eos_token="</s>",
            pad_token="</s>",
            chat_template=template,
        )

    return make


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory, make_tokenizer):
    """The folder of a tiny checkpoint. Do not write to it."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    made = {}

    def folder(architecture="llama", **changes):
        key = (architecture, str(changes))
        if key not in made:
            tokenizer = make_tokenizer()
            tokens = {
                "vocab_size": len(tokenizer),
                "bos_token_id": 0,
                "eos_token_id": 1,
                "pad_token_id": None,
            }
            config = AutoConfig.for_model(
                architecture, **(SHAPE | tokens | ARCHITECTURES[architecture] | changes)
            )
            torch.manual_seed(0)
            made[key] = tmp_path_factory.mktemp(architecture)
            AutoModelForCausalLM.from_config(config).save_pretrained(made[key])
            tokenizer.save_pretrained(made[key])
        return made[key]

    return folder


@pytest.fixture(params=ARCHITECTURES)
def architecture(request):
    return request.param


@pytest.fixture(scope="session")
def load():
    from verdigris.core.settings.models import ModelSettings
    from verdigris.inference.checkpoint import find_checkpoint
    from verdigris.inference.model import LocalModel

    return lambda folder, **settings: LocalModel(
        find_checkpoint(str(folder)), ModelSettings(**({"device": "cpu"} | settings))
    )


@pytest.fixture(scope="session")
def load_plain():
    """The oracle: transformers' own eager attention, with PEFT's own adapters."""
    from peft import PeftModel
    from transformers import AutoModelForCausalLM

    def load(folder, adapter=None):
        network = AutoModelForCausalLM.from_pretrained(folder, attn_implementation="eager", dtype="float32")
        return (PeftModel.from_pretrained(network, adapter) if adapter else network).eval()

    return load


@pytest.fixture(scope="session")
def random_adapter(tmp_path_factory, load_plain):
    """An adapter that plain PEFT wrote, and that really changes the answers."""
    import torch
    from peft import LoraConfig, get_peft_model

    def make(base, seed=1):
        torch.manual_seed(seed)
        config = LoraConfig(r=4, lora_alpha=8, target_modules="all-linear", task_type="CAUSAL_LM")
        network = get_peft_model(load_plain(base), config)
        for name, parameter in network.named_parameters():
            if "lora_B" in name:
                torch.nn.init.normal_(parameter, std=0.05)
        folder = tmp_path_factory.mktemp("adapter")
        network.save_pretrained(folder)
        return folder

    return make


@pytest.fixture
def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture(scope="session")
def postgres_server():
    """A real server on a socket in a folder of its own. Debian keeps its programs off PATH."""
    search = os.pathsep.join([os.environ["PATH"], *map(str, Path("/usr/lib/postgresql").glob("*/bin"))])
    if not (initdb := shutil.which("initdb", path=search)):
        pytest.skip("PostgreSQL is not installed")
    user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        run = partial(subprocess.run, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        run(
            [initdb, "-D", "data", "-U", "verdigris", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        )
        control = [Path(initdb).with_name("pg_ctl"), "-D", "data", "-w"]
        run([*control, "-l", "log", "-o", f"-k {folder} -c listen_addresses= -c fsync=off", "start"])
        yield folder
        run([*control, "-m", "immediate", "stop"])


@pytest.fixture
def postgres_url(postgres_server):
    """Of a new, empty database."""
    import psycopg

    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(host=postgres_server, user="verdigris", dbname="postgres", autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
    return f"postgresql://verdigris@/{name}?host={postgres_server}"


@pytest.fixture(scope="session")
def tiny_embedder(tmp_path_factory):
    """The folder of a real ONNX model: texts are near as far as they share pairs of letters."""
    import string

    import numpy as np
    from onnx import TensorProto, helper, numpy_helper, save
    from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

    letters = string.ascii_lowercase + string.digits
    pieces = ["[UNK]", *string.punctuation, *letters, *(a + b for a in letters for b in letters)]
    tokenizer = Tokenizer(models.WordLevel({piece: number for number, piece in enumerate(pieces)}, "[UNK]"))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(r"\w\w?|\S"), "removed", invert=True)
    table = np.random.default_rng(0).standard_normal((len(pieces), 384), dtype=np.float32)
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["last_hidden_state"])],
        "letter pairs",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, [None, None])],
        [helper.make_tensor_value_info("last_hidden_state", TensorProto.FLOAT, [None, None, 384])],
        [numpy_helper.from_array(table, "table")],
    )
    folder = tmp_path_factory.mktemp("embedder")
    save(
        helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)]),
        folder / "model.onnx",
    )
    tokenizer.save(str(folder / "tokenizer.json"))
    return str(folder)
