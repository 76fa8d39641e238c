"""Maximum likelihood and pseudo maximum likelihood, with no start values."""
