"""Specialists behind the gateway: who answers a question, and whose answer is given."""
