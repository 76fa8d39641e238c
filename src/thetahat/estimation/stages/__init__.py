"""A model's stages in order, and those that are no likelihood: moments, equations and ranks."""
