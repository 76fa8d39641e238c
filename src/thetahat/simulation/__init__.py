"""What a model implies beyond one sample: draws, the bootstrap, studies and efficiency."""
