"""An owner's audit of a model: fit, scan, attack, verdict. Unlike an attack, it sees the true records."""
