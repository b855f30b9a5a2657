"""The ocean model: encoder, dynamics and decoder."""
