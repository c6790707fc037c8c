"""Stores result files, indexes them in DuckDB, and shows them as tables and a report. It loads no models."""
