"""What the engine itself says to a model."""
