"""What a likelihood's graph shows before any data are seen: predictors, kinks and ranges."""
