"""From a model and a sample to estimates: starts, the search, stages, and the verdict on each."""
