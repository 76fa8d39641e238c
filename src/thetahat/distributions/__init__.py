"""Distributions: a small class for each family, and combinators that build laws from laws."""
