"""The errors that users are meant to see."""


class InputError(Exception):
    """Something the user can put right. The message names the file, the cause and the remedy."""


class DamageError(InputError):
    """A file in a workspace is missing, cut short or overwritten."""
