"""What a window needs in order to fit again. It is supplied from above, since plots fit nothing."""

from collections.abc import Callable
from typing import NamedTuple

from segment.plot.content import FigureContent

GIVEN = "given"
"""The start of a fit whose centres or colours came with its options."""


class FitSettings(NamedTuple):
    """What the controls of a window are set to."""

    n_clusters: int
    channels: tuple[bool, ...]  # For red, green and blue or for L, a and b; or one for all bands
    coordinates: str  # Those of x, y and z that are features
    position_weight: float
    color_space: str
    start: str  # A strategy, or GIVEN
    n_init: int
    seed: int
    points: tuple[tuple[int, ...], ...] = ()  # The pixels to start at, if any, as array indices


class Refitter(NamedTuple):
    """Fits the image of a window again. Its functions raise `SegmentError` if they cannot."""

    settings: FitSettings  # Those of the result that the window opens with
    controls: frozenset[str]  # The names of the settings that may be changed
    channel_noun: str  # What to call the channels, if they are switched together
    refit: Callable[[FitSettings], FigureContent]  # A large image may be fitted on a reduced copy.
    save: Callable[[FitSettings, str], FigureContent] | None  # It takes the view too.
