"""A likelihood on its data, in coordinates that suit the solver, with its scores and information."""
