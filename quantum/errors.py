"""The one error that stands for a user's mistake."""


class InputError(ValueError):
    """Bad data, settings or circuit. The message is one line that names the cause and the cure."""
