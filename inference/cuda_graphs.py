"""Recording GPU work as a CUDA graph. Python often takes longer to launch kernels than they take to run."""

from collections.abc import Generator
from contextlib import contextmanager
from functools import cache
from threading import Lock
from typing import Any

import torch

_ONE_AT_A_TIME = Lock()


@contextmanager
def recording(device: torch.device, sharing: Any = None) -> Generator[Any]:
    """Yield a graph whose `replay()` runs the block's kernels. The block itself computes nothing.

    It reuses the scratch memory of the graph `sharing`.
    """
    graph, pool = torch.cuda.CUDAGraph(), None if sharing is None else sharing.pool()
    # "thread_local" leaves other threads, such as a server's, free to use the GPU meanwhile.
    with (
        _ONE_AT_A_TIME,
        torch.cuda.device(device),
        torch.cuda.graph(graph, pool, _stream(device), "thread_local"),
    ):
        yield graph


@cache
def _stream(device: torch.device) -> Any:
    """cuBLAS sets itself up at its first call on a stream and in a thread, which cannot be recorded."""
    stream: Any = torch.cuda.Stream(device)
    with torch.cuda.stream(stream), torch.inference_mode(False), torch.enable_grad():
        x = torch.ones(16, 16, device=device, dtype=torch.float16, requires_grad=True)
        torch.nn.functional.linear(x @ x, x, x[0]).sum().backward()
    return stream
