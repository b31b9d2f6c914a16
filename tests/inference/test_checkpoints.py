import json
import shutil
from types import SimpleNamespace

import huggingface_hub
import pytest
import torch
from huggingface_hub import errors
from safetensors.torch import load_file, save_file
from torch.testing import assert_close

from verdigris.core.errors import InputError, VerdigrisError
from verdigris.core.settings.models import ModelSettings
from verdigris.inference import quantize
from verdigris.inference.checkpoint import find_checkpoint

needs_awq = pytest.mark.skipif(not quantize.awq_is_installed(), reason="autoawq is not installed")
DOWN = "model.layers.0.mlp.down_proj"


@pytest.fixture
def copy(tiny_model, tmp_path):
    return shutil.copytree(tiny_model(), tmp_path / "model")


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def edit_weights(folder, edit):
    weights = load_file(folder / "model.safetensors")
    edit(weights)
    save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})


@pytest.fixture(scope="module")
def awq(tiny_model):
    return quantize.base_checkpoint(ModelSettings(base=str(tiny_model()), quantize=True))


@needs_awq
def test_dequantized_weights_equal_autoawqs(awq, load):
    from awq.utils.packing_utils import dequantize_gemm

    packed, found = load_file(awq.folder / "model.safetensors"), load(awq.folder).network.state_dict()
    names = [key.removesuffix(".qweight") for key in packed if key.endswith(".qweight")]
    assert (awq.format, len(names)) == ("awq", 14)
    for name in names:
        expected = dequantize_gemm(
            *(packed[f"{name}.{part}"] for part in ("qweight", "qzeros", "scales")), 4, 64
        )
        assert torch.equal(found[f"{name}.weight"], expected.T.float())


@needs_awq
def test_the_unrepaired_scale_search_is_caught(tiny_model, tmp_path, monkeypatch):
    from awq.quantize.quantizer import AwqQuantizer

    def outliers(weights):
        # As in a real model, a few channels are far larger than the rest, which is what the scales are for.
        for name, weight in weights.items():
            if name.endswith("layernorm.weight"):
                weight[::8] *= 10
            elif name.split(".")[-2] in ("q_proj", "k_proj", "v_proj", "gate_proj", "up_proj"):
                weight[:, ::8] /= 10

    folder = shutil.copytree(tiny_model(), tmp_path / "model")
    edit_weights(folder, outliers)
    source = find_checkpoint(str(folder))
    quantize.quantize_awq(source, tmp_path / "sound", quantize.general_text())
    monkeypatch.setattr(quantize, "_careful_quantizer", lambda: AwqQuantizer)
    with pytest.raises(VerdigrisError, match="discarded"):
        quantize.quantize_awq(source, tmp_path / "ruined", quantize.general_text())


def test_without_autoawq_the_plain_base_is_used_and_said(copy, monkeypatch, capsys):
    edit_config(copy, note="a base that was never quantized")
    monkeypatch.setattr(quantize, "awq_is_installed", lambda: False)
    assert quantize.base_checkpoint(ModelSettings(base=str(copy), quantize=True)).format == "plain"
    assert "autoawq is not installed" in capsys.readouterr().err


def test_awq_zero_points_of_0_and_15_by_hand(copy, load):
    def pack(weights):
        del weights[f"{DOWN}.weight"]
        # Nibble k of a word belongs to output column (0, 2, 4, 6, 1, 3, 5, 7)[k].
        weights[f"{DOWN}.qweight"] = torch.full((128, 8), 0x76543210, dtype=torch.int32)
        weights[f"{DOWN}.qzeros"] = torch.tensor([[0] * 8, [-1] * 8], dtype=torch.int32)
        weights[f"{DOWN}.scales"] = torch.full((2, 64), 0.5, dtype=torch.float16)

    edit_weights(copy, pack)
    edit_config(
        copy, quantization_config={"quant_method": "awq", "bits": 4, "group_size": 64, "version": "GEMM"}
    )
    weight = load(copy).network.state_dict()[f"{DOWN}.weight"]
    assert weight[:8, 0].tolist() == [0, 2, 0.5, 2.5, 1, 3, 1.5, 3.5]
    assert weight[:8, 64].tolist() == [-7.5, -5.5, -7, -5, -6.5, -4.5, -6, -4]


def test_compressed_tensors_by_hand(copy, load):
    def pack(weights):
        del weights[f"{DOWN}.weight"]
        weights[f"{DOWN}.weight_packed"] = torch.full((64, 16), 0x76543210, dtype=torch.int32)
        weights[f"{DOWN}.weight_scale"] = torch.full((64, 2), 0.25, dtype=torch.float16)
        weights[f"{DOWN}.weight_shape"] = torch.tensor([64, 128])

    edit_weights(copy, pack)
    scheme = {"num_bits": 4, "type": "int", "symmetric": True, "strategy": "group", "group_size": 64}
    groups = {"group_0": {"targets": [DOWN], "weights": scheme}}
    edit_config(
        copy,
        quantization_config={
            "quant_method": "compressed-tensors",
            "format": "pack-quantized",
            "config_groups": groups,
        },
    )
    assert_close(load(copy).network.state_dict()[f"{DOWN}.weight"][0, :8], (torch.arange(8) - 8) * 0.25)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: edit_config(f, quantization_config={"quant_method": "gptq"}), "cannot read gptq"),
        (lambda f: edit_config(f, quantization_config={"quant_method": "awq", "version": "gemv"}), "GEMV"),
        (lambda f: edit_config(f, num_hidden_layers=3), "9 weights are missing"),
        (lambda f: edit_config(f, intermediate_size=256), "wrong shape"),
        (lambda f: edit_config(f, model_type="ours", auto_map={"AutoConfig": "a.B"}), "cannot load"),
        (
            lambda f: edit_weights(f, lambda w: w.update({f"{DOWN}.qweight": w.pop(f"{DOWN}.weight")})),
            "missing",
        ),
        (lambda f: (f / "model.safetensors").write_bytes(b"version https://git-lfs"), "cannot load"),
        (lambda f: (f / "model.safetensors").rename(f / "pytorch_model.bin"), "no .safetensors"),
        (lambda f: (f / "config.json").unlink(), "cannot read config.json"),
        (lambda f: [file.unlink() for file in f.glob("tokenizer*")], "tokenizer"),
    ],
)
def test_what_cannot_be_read_is_an_error_and_never_random_weights(copy, load, damage, message):
    damage(copy)
    with pytest.raises(InputError, match=message):
        load(copy)


def test_the_hash_follows_content_and_not_place(copy, tiny_model):
    original = find_checkpoint(str(tiny_model())).hash
    assert find_checkpoint(str(copy)).hash == original
    edit_weights(copy, lambda weights: weights[f"{DOWN}.weight"].neg_())
    assert find_checkpoint(str(copy)).hash != original


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """In place of the hub: `gives` is a snapshot's folder or an error, and `asked` has the revisions."""
    state = SimpleNamespace(gives=None, asked=[])

    def download(_name, revision, **_):
        state.asked.append(revision)
        if isinstance(state.gives, Exception):
            raise state.gives
        return str(state.gives)

    monkeypatch.setenv("VERDIGRIS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    return state


def test_a_hub_name_keeps_to_its_first_whole_download(hub, copy, tiny_model):
    hub.gives = shutil.copytree(copy, copy.with_name("part"), ignore=shutil.ignore_patterns("*.safetensors"))
    with pytest.raises(InputError, match=r"no \.safetensors"):
        find_checkpoint("some/model")
    hub.gives = copy
    assert find_checkpoint("some/model") == find_checkpoint("some/model")
    shutil.rmtree(copy)
    hub.gives = tiny_model()
    find_checkpoint("some/model")
    assert hub.asked == [None, None, copy.name]


def test_the_hubs_errors_name_their_way_out(hub):
    response = SimpleNamespace(headers={}, request=None)
    for hub.gives, advice in [
        (errors.GatedRepoError("403", response=response), "Accept its terms"),
        (errors.RepositoryNotFoundError("401", response=response), "Check the spelling"),
        (errors.LocalEntryNotFoundError("offline"), "Try again"),
        (errors.HTTPError("cut off"), "Try again"),
    ]:
        with pytest.raises(InputError, match=advice):
            find_checkpoint("some/model")


@needs_awq
def test_quantizing_loads_no_kernels_from_the_hub(tiny_model):
    wrapper = quantize._for_autoawq(find_checkpoint(str(tiny_model())), ModelSettings(device="cpu"))
    assert not wrapper.model.use_kernels
