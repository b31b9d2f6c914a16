"""Loading and dequantizing a model, local generation and the OpenAI-compatible client."""
