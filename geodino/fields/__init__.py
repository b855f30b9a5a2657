"""Turbulence and fire: models, baselines, FDS input and benchmarks."""
