"""The exceptions that callers handle."""

from collections.abc import Sequence


class ShapePriorError(Exception):
    """An error that the user can correct. The message is one line, and names the cause."""


class MissingLabelError(ShapePriorError):
    """A label map was read, but has no voxel of the requested organ."""


class Cancelled(Exception):
    """Raise this from a progress callback to cancel the operation."""


def format_list(items: Sequence[object], max_count: int = 6) -> str:
    """Return the first `max_count` of `items`, separated by commas, followed by the number of those omitted."""
    suffix = f" and {len(items) - max_count:,} more" if len(items) > max_count else ""
    return ", ".join(map(str, items[:max_count])) + suffix
