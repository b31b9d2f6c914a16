"""Improving between retrainings. A strategy wraps a chat model and is a chat model: see `agent.Agent`."""
