"""Results as text, JSON, HTML and plots. Knows nothing of how they are computed."""
