"""Point observations: tracks, swaths, drifters and moorings."""
