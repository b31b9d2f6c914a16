"""Checks that decide whether an answer passed, with evidence that a person can read."""
