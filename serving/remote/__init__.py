"""Models on other OpenAI-compatible servers."""
