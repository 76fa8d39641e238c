"""Tables and files as checked columns. Knows nothing of models."""
