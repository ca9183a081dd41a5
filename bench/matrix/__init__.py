"""The benchmark matrix: every op, layer, estimator and command beside its baselines. See docs/speed.md."""
