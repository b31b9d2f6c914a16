"""The calibrator in a workspace: its labels, its refits, and its part in the pairs and the gate."""
