"""The sections of the panel. Each has a `widget`, and a `refresh` method that updates it from the scene."""
