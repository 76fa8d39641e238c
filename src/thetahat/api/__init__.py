"""What users call: `fit` and the objects that it takes and returns."""
