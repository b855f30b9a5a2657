"""Grids, regions, geostrophy, coastlines and sampling patterns."""
