"""Deploys a logits defense in your own vLLM server.

Servers refer to this package by its import path, so it is not inside the folder of any plugin kind.
"""
