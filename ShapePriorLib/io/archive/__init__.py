"""The zip archives that store frozen dataclasses: models, cohorts and resume records."""
