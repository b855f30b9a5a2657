"""Solvers that make training data."""
