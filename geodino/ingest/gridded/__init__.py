"""Gridded observations."""
