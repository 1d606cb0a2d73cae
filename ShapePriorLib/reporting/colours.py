"""Colour scales, which the figures and the Slicer module share."""

from dataclasses import dataclass

import numpy as np
from PIL import ImageColor

from ..arrays import Array

NEUTRAL_COLOUR = "#ecebe8"
# Lightness falls steadily from the neutral colour, so low values fade and greyscale prints keep their order.
SEQUENTIAL_COLOURS = (NEUTRAL_COLOUR, "#fbd99a", "#fca56b", "#f0705a", "#cc4270", "#962c80", "#5f187f", "#2c115f")
DIVERGING_COLOURS = ("#1d5fa8", "#8fb8de", NEUTRAL_COLOUR, "#f0a07c", "#b2182b")
# Okabe and Ito's palette, which is distinguishable with colour vision deficiencies.
SERIES_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
COLOUR_TABLE_SIZE = 256
MAX_INTERVAL_COUNT = 6


@dataclass(frozen=True)
class ColourScale:
    """A legend `title`, the value range from `low` to `high`, and evenly spaced hexadecimal colour `stops`."""

    title: str
    low: float
    high: float
    stops: tuple[str, ...] = SEQUENTIAL_COLOURS

    @property
    def table(self) -> Array:
        """The RGB colours (COLOUR_TABLE_SIZE, 3) in [0, 1], from `low` to `high`."""
        positions = np.linspace(0, len(self.stops) - 1, COLOUR_TABLE_SIZE)
        channels = np.transpose([parse_colour(stop) for stop in self.stops])
        return np.transpose([np.interp(positions, range(len(self.stops)), channel) for channel in channels])

    @property
    def ticks(self) -> Array:
        """The evenly spaced values that a legend labels."""
        return compute_ticks(self.low, self.high)

    def normalise_values(self, values: Array) -> Array:
        """Return `values` as fractions of the range, clipped to [0, 1]. NaN becomes 0."""
        return np.nan_to_num((values - self.low) / (self.high - self.low)).clip(0, 1)

    def map_values(self, values: Array) -> Array:
        """Return the RGB colours (..., 3) in [0, 1] of `values` (...). NaN gets `NEUTRAL_COLOUR`."""
        indices = np.rint(self.normalise_values(values) * (COLOUR_TABLE_SIZE - 1)).astype(int)
        table = np.vstack([self.table, parse_colour(NEUTRAL_COLOUR)]).astype(np.float32)
        return table[np.where(np.isnan(values), -1, indices)]


def fit_colour_scale(title: str, low: float, high: float, stops: tuple[str, ...] = SEQUENTIAL_COLOURS) -> ColourScale:
    """Return the smallest scale with round limits that covers the values from `low` to `high`."""
    ticks = compute_ticks(low, high)
    return ColourScale(title, float(ticks[0]), float(ticks[-1]), stops)


def fit_diverging_scale(title: str, values: Array) -> ColourScale:
    """Return a scale that covers `values` and is symmetric about zero."""
    limit = float(np.abs(values).max()) or 1.0
    return fit_colour_scale(title, -limit, limit, DIVERGING_COLOURS)


def compute_ticks(low: float, high: float, min_step: float = 0) -> Array:
    """Return a few consecutive multiples of a round step, at least `min_step`, that span `low` to `high`."""
    high = high if high > low else low + 1
    magnitude = 10 ** np.floor(np.log10((high - low) / MAX_INTERVAL_COUNT))
    steps = np.maximum(magnitude * np.array([1, 2, 5, 10, 20]), min_step)
    firsts, lasts = np.floor(low / steps + 1e-6), np.ceil(high / steps - 1e-6)
    index = np.argmax(lasts - firsts <= MAX_INTERVAL_COUNT)
    return (steps[index] * np.arange(firsts[index], lasts[index] + 1)).round(12) + 0.0  # Adding 0.0 removes -0.0.


def format_ticks(ticks: Array) -> list[str]:
    """Return the evenly spaced `ticks` as text with an equal number of decimals."""
    return [f"{tick:.{count_decimals(ticks)}f}" for tick in ticks]


def count_decimals(ticks: Array) -> int:
    """Return the number of decimals that distinguishes the evenly spaced `ticks`."""
    return max(0, -int(np.floor(np.log10(ticks[1] - ticks[0]) + 1e-6)))


def parse_colour(colour: str) -> Array:
    """Return the hexadecimal `colour` as RGB (3,) in [0, 1]."""
    return np.array(ImageColor.getrgb(colour)) / 255
