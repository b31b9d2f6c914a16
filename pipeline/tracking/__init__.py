"""MLflow, kept as a mirror of the workspace."""
