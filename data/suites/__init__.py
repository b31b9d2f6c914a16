"""Task suites: problems, their splits, and the wordings that they are asked in."""
