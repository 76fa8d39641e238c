"""Maximisation and differentiation on plain arrays. Knows nothing of graphs or names."""
