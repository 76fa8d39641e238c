"""From estimates to their uncertainty: covariances, intervals, tests and checks."""
