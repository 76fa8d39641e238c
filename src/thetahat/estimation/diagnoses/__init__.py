"""One module for each diagnosis: its evidence, and what it tells the user."""
