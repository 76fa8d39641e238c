"""The errors and the warning that users can catch."""


class ModelError(ValueError):
    """The model, or an option given with it, is wrong whatever the data."""


class DataError(ValueError):
    """The data cannot be read, or the model cannot have produced them."""


class FitWarning(UserWarning):
    """A fit ended with something that its numbers alone do not show."""
