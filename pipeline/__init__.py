"""The command line, the cycle, tracking and reports."""

import os

# Here, so that it holds for the Python API too. The hub's client reads it when it is imported.
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
