"""The local model behind OpenAI's chat contract."""
