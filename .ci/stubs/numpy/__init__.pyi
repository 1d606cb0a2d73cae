# For mypy, this replaces NumPy's stubs. Resolving their overloads takes seconds for one long expression, and minutes
# for the repository.
from typing import Any

def __getattr__(name: str) -> Any: ...
