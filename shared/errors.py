"""The one exception that users are meant to read."""


class LonglineError(Exception):
    """A mistake or a missing prerequisite. Its message says what is wrong and what to do."""
