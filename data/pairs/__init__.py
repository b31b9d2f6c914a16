"""From checked answers and imported preferences to an audited file of weighted pairs."""
