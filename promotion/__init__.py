"""Utility, evaluation, the gate and the rollout."""
