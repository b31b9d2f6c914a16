"""What routing learns offline, and what cycles learn from it."""
