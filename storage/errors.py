"""The error that the store raises for what a user can mend."""


class StoreError(Exception):
    """The database cannot be used, or lacks what was asked for. The message says what to do."""
