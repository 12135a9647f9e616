"""The warning about doubtful prices. This module imports nothing, so that any other may use it."""


class PriceWarning(UserWarning):
    """The prices were read, but something about them may change the results."""
