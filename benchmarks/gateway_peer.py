"""LiteLLM's proxy, in a virtual environment of its own, with nothing that calls out."""

import json
import os
import secrets
import subprocess
import sys
from importlib.metadata import distributions
from pathlib import Path

from verdigris.core.cache import cache_path

VERSION = "1.114.3"
# One is under a commercial licence, and the other migrates a database that this setting does not have.
_LEFT_OUT = ("litellm-enterprise", "litellm-proxy-extras")
_QUIET = {
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_TELEMETRY_DISABLED": "true",
    "LITELLM_DISABLE_LATEST_RELEASE_CHECK": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "true",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS": "true",
    "LITELLM_LOCAL_BLOG_POSTS": "true",
    "LITELLM_LOCAL_POLICY_TEMPLATES": "true",
    "LITELLM_LOG": "ERROR",
    "LITELLM_MODE": "PRODUCTION",
    "HF_HUB_OFFLINE": "1",
}
KEY = f"sk-{secrets.token_hex(24)}"
PROVIDERS = ("openai", "hosted_vllm")
"""Its two ways to call an OpenAI-compatible server. Each is the name of a model."""
SERVERS = {
    "uvicorn, 1 worker": ("--num_workers", "1"),
    "uvicorn, 2 workers": ("--num_workers", "2"),
    "granian, 2 workers": ("--num_workers", "2", "--run_granian"),
}


def command(folder: Path, upstream: str, port: int, server: str) -> tuple[list[str], dict[str, str]]:
    """With its environment. It has no database and no callbacks, so it logs and checks nothing."""
    models = [
        {
            "model_name": name,
            "litellm_params": {"model": f"{name}/base", "api_base": upstream, "api_key": "-"},
        }
        for name in PROVIDERS
    ]
    general = {"master_key": KEY, "disable_spend_logs": True, "disable_model_info_refresh": True}
    (config := folder / "litellm.yaml").write_text(
        json.dumps({"model_list": models, "general_settings": general})
    )
    place = ["--config", str(config), "--host", "127.0.0.1", "--port", str(port)]
    return [str(install() / "litellm"), *place, *SERVERS[server]], {"PATH": os.environ["PATH"]} | _QUIET


def install() -> Path:
    """Returns the folder of its programs."""
    folder = cache_path(f"litellm-{VERSION}")
    if not (done := folder / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        pip = [folder / "bin" / "python", "-m", "pip", "install", "--quiet"]
        subprocess.run([*pip, "--no-deps", f"litellm=={VERSION}"], check=True)
        (package,) = distributions(name="litellm", path=[*map(str, folder.glob("lib/*/site-packages"))])
        needed = [
            each.replace("extra == 'proxy'", "python_version >= '3'")
            for each in package.requires or ()
            if "extra == 'proxy'" in each and not each.startswith(_LEFT_OUT)
        ]
        subprocess.run([*pip, f"litellm=={VERSION}", "httptools", *needed], check=True)
        done.touch()
    return folder / "bin"
