"""The error for an input that the model cannot explain."""

from ..errors import ShapePriorError


class RefusalError(ShapePriorError):
    """The input called `name` was read, but cannot be the model's organ, for the one-line `reason`.

    `kind` is a `validation.diagnosis.DefectKind`, such as "mirrored", or "" if none of those applies.
    """

    def __init__(self, name: str, reason: str, kind: str = "") -> None:
        super().__init__(f"{name}: {reason}")
        self.name, self.reason, self.kind = name, reason, kind

    def __reduce__(self) -> tuple[type, tuple[str, str, str]]:
        return type(self), (self.name, self.reason, self.kind)
