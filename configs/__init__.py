"""Ready-made settings files."""
