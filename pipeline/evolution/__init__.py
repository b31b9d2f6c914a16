"""Changing the shared prompt by way of the gate, scheduled goals, and what has been learnt."""
