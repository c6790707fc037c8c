"""Deploys a logits defense in your own vLLM server. Servers name this path, so it is under no kind."""
