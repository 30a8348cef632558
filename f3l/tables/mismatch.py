"""What goes wrong when data meets a declared type."""


class Mismatch(Exception):
    """A column or a value is absent, or does not fit its declared type. The text names the place."""


class Unfit(Exception):
    """One value does not fit. Each caller turns `index` into its own terms, and the last into a place."""

    def __init__(self, reason: str, index: int = 0) -> None:
        super().__init__(reason, index)
        self.reason = reason
        self.index = index
