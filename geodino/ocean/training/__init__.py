"""Training data and losses of the ocean model."""
