"""The parts of the `vllm` backend that import vLLM."""
