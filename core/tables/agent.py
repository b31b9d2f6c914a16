"""Tables of the agent layer."""
