"""Result files, the DuckDB index over them, its tables and the report. It knows nothing of models."""
