"""Tables of unattended running."""
