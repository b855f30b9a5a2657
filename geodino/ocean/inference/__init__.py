"""From observations to a forecast Dataset and its file."""
