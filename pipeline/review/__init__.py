"""What a cycle found, built once for MLflow, the report page and the terminal."""
