"""Measures how well a model does its job, for the goals `retraining` and `utility`."""
