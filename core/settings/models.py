"""Settings of the model, of decoding and of training."""

from typing import ClassVar, Literal

from pydantic import Field

from .section import Section


class ModelSettings(Section):
    base: str = Field(
        default="Qwen/Qwen2.5-7B-Instruct-AWQ",
        min_length=1,
        description="Hub name or folder of an AWQ, compressed-tensors or plain checkpoint.",
    )
    quantize: bool = Field(
        default=False, description="Make a plain base into AWQ first. Needs the awq extra."
    )
    device: Literal["auto", "cpu", "cuda"] = Field(
        default="auto", description="auto takes a GPU when there is one."
    )
    precision: Literal["auto", "fp32", "fp16", "bf16"] = Field(
        default="auto", description="auto is fp32 on CPU, and bf16 on a GPU that has it, else fp16."
    )


class DecodingSettings(Section):
    max_new_tokens: int = Field(
        default=512, ge=1, description="Longest answer. One that is cut off never passes."
    )
    batch_size: int = Field(default=256, ge=1, description="Most answers that are generated at once.")
    cache_megabytes: int = Field(
        default=2048, ge=1, description="Memory for the attention cache of one batch."
    )


class EndpointSettings(Section):
    api_key_variable: str = Field(
        default="VERDIGRIS_API_KEY",
        description="Environment variable that holds the endpoint's key, if it has one.",
    )
    concurrency: int = Field(default=16, ge=1, le=1024, description="Requests in flight.")
    timeout_seconds: float = Field(default=120, gt=0, description="Longest wait for one whole answer.")
    retries: int = Field(
        default=3, ge=0, description="Further tries after a timeout, a 429 or a server error."
    )


class TrainSettings(Section):
    HOW_IT_RUNS: ClassVar[set[str]] = {"micro_batch_tokens", "checkpoint_seconds", "processes", "sharded"}
    """These change memory and time, and not the result."""

    rank: int = Field(default=16, ge=1, description="LoRA rank. vLLM serves up to 16 by default.")
    alpha: int = Field(default=32, ge=1, description="LoRA scale is alpha / rank.")
    learning_rate: float = Field(
        default=1e-4, gt=0, description="Peak step size of AdamW. It falls linearly to 0."
    )
    warmup_share: float = Field(
        default=0.1, ge=0, lt=1, description="Share of steps that lead up to the peak."
    )
    max_grad_norm: float = Field(default=1.0, gt=0, description="Gradients are clipped to this norm.")
    beta: float = Field(default=0.1, gt=0, description="DPO's beta: higher keeps GREEN nearer to BLUE.")
    nll_weight: float = Field(default=1.0, ge=0, description="Weight of the NLL of chosen. 0 is plain DPO.")
    epochs: int = Field(default=2, ge=1, description="Most passes over the pairs.")
    batch_size: int = Field(default=8, ge=1, description="Pairs in one optimizer step, over all devices.")
    micro_batch_tokens: int | None = Field(
        default=None,
        ge=1,
        description="Tokens in one pass; null is 512 on CPU, and what free memory holds on a GPU.",
    )
    max_length: int = Field(default=4096, ge=2, description="Prompt and answer are cut to this many tokens.")
    development_share: float = Field(
        default=0.1,
        ge=0,
        le=0.5,
        description="Share of problems held out to choose the best epoch; 0 for none.",
    )
    patience: int = Field(
        default=1, ge=1, description="Stop after this many epochs without a better held-out loss."
    )
    checkpoint_seconds: float = Field(
        default=60, ge=0, description="Time between saves that a run can resume from."
    )
    processes: int = Field(default=1, ge=1, description="GPUs to train on, through accelerate.")
    sharded: bool = Field(
        default=False, description="Split the model over those GPUs (FSDP) in place of copying it."
    )
