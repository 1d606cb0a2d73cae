"""Training of the bundled liver's CT network. docs/reference/models.md lists the commands."""
