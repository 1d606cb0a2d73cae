"""`python -m ShapePriorLib` is the `shapeprior` command."""

import sys

from .cli import main

sys.exit(main())
