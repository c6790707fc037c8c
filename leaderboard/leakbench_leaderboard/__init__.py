"""Result files, the DuckDB index over them, and its tables. It knows nothing of models."""
