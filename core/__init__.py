"""Records, settings, fields, errors and the store."""
