"""Where to start climbing, and the search from there."""
