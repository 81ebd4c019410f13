"""The errors that a user sees as one message, with no traceback."""


class FedtrailError(Exception):
    """The work failed. The message names the thing, the cause and the way out."""

    exit_status = 1


class InputError(FedtrailError, ValueError):
    """Wrong usage, or input that cannot be read."""

    exit_status = 2


class TransientError(FedtrailError):
    """A service did not answer; the same call may succeed later."""


class Unavailable(TransientError):
    """Content could not be had, or what arrived does not match its CID."""
