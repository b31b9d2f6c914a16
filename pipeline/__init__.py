"""The command line, the cycle, tracking and reports."""
