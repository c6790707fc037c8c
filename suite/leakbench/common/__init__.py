"""The vocabulary that every stage shares: records, queries, targets, sources and errors."""
