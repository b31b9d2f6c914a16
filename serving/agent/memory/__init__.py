"""What one user said before: facts, episodes, a session's working items, and a graph."""
