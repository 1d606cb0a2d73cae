"""One module for each command, which takes its name from the module's.

The module's docstring is the command's help: a summary line, any details, then `Example:`. The module defines
`add_arguments(parser)` and `run_command(arguments, console)`. Numerical imports belong inside `run_command`.
"""
