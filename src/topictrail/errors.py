"""The errors that users are meant to see."""

from topictrail.locations import without_passwords


class InputError(Exception):
    """Something the user can put right. The message names the file, the cause and the remedy."""

    def __init__(self, message: str) -> None:
        super().__init__(without_passwords(message))


class ConnectionFault(OSError):
    """A bucket or a database did not answer, or broke off. Flows try again."""


class DamageError(InputError):
    """A file in a workspace is missing, cut short or overwritten."""
