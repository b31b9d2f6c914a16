"""The gateway's HTTP."""
