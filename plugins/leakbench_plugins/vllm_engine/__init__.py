"""The parts that run with vLLM. Each imports it."""
