"""The one exception that leaktap shows to a user."""


class LeaktapError(Exception):
    """Something the user can put right. It is printed without a traceback, and the exit code is 2."""

    def __init__(self, cause: str, fix: str = "", detail: str = "") -> None:
        super().__init__(f"{cause} {fix}".strip())
        self.cause = cause
        self.fix = fix
        self.detail = detail
