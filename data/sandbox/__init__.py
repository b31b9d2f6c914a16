"""Runs model-written code, confined."""
