"""The one error that users are meant to see."""


class InputError(Exception):
    """Something the user can put right. The message names the file, the cause and the remedy."""
