"""The failure that is the user's to mend. Any other exception is a bug of ours."""


class UserError(Exception):
    """Shown without a traceback: it names the place, the cause and the way out, never a secret."""
