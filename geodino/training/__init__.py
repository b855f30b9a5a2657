"""The training loop and driver that the ocean and the field models share."""
