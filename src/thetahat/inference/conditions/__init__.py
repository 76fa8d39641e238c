"""Numerical evidence on the regularity conditions A1 to A6 of Gong and Samaniego (1981)."""
