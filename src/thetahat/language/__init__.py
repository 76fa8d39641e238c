"""Model text, model functions and formulas, all read into one `Model`."""
