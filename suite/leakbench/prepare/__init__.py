"""Writes a training file again in its own format, made safer to train on."""
