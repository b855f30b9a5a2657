"""Ocean surface currents: model, inference, training, evaluation and products."""
