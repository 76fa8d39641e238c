"""The verdict on where a search ended."""
