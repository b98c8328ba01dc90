"""A scorer for each kind of model."""
