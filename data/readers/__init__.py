"""Readers for the files that users bring: logs, pairs, tasks and per-item results."""
