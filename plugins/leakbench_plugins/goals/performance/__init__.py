"""How well a model does its job: what the goals `retraining` and `utility` share."""
