"""What identities, personas and everyone learn from judged answers: lessons, plans and traits."""
