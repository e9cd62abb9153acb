"""The controls of a window: sliders, rows of buttons, and the side panel that sets up a fit."""

import textwrap
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.colors import to_rgba
from matplotlib.patches import FancyBboxPatch
from matplotlib.text import Text
from matplotlib.widgets import Slider

from segment.cluster.starts import REPEATABLE
from segment.colors.notation import ACCENT, FAINT, INK, MUTED, PALE
from segment.options import STRATEGIES, ClusterOptions
from segment.plot.canvas import legible
from segment.plot.figure import ResultFigure
from segment.plot.layout import Rect
from segment.plot.refitting import GIVEN, FitSettings, Refitter

# In pixels
PANEL_WIDTH, PANEL_HEIGHT, BUTTON_HEIGHT = 220, 620, 26
_PADDING, _GAP, _SECTION_GAP, _LINE_HEIGHT = 18, 5, 16, 20

_MAX_K = 16  # On the slider, unless the window opened with more
_WEIGHTS = 0.05, 0.1, 0.15, 0.25, 0.35, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0, 5.0, 10.0
_STATUS_COLUMNS, _STATUS_LINES = 28, 5


def new_slider(axes: Axes, last: int) -> Slider:
    """Return a slider of the whole numbers up to `last`. Its owner redraws `slider_artists`."""
    style: dict[str, Any] = {"color": ACCENT, "track_color": FAINT, "initcolor": "none"}
    slider = Slider(axes, "", 0, max(last, 1), valinit=0, valstep=1, **style)
    slider.valtext.set_visible(False)
    slider.drawon = False
    return slider


def slider_artists(slider: Slider) -> list[Artist]:
    return [slider.poly, *slider.ax.lines]


def set_quietly(slider: Slider, value: int) -> None:
    """Move a slider without calling its observers."""
    slider.eventson = False
    slider.set_val(value)
    slider.eventson = True


class PushButton(NamedTuple):
    box: Rect
    label: Text
    press: Callable[[], None]
    is_on: Callable[[], bool]
    is_enabled: Callable[[], bool]


class Buttons:
    """Buttons on one panel. Their state is a tint over them, so their labels are rarely redrawn."""

    def __init__(self, axes: Axes) -> None:
        self.axes = axes
        self.by_name: dict[str, PushButton] = {}
        self.tints = PatchCollection([], lw=1.2, zorder=4, clip_on=False)
        axes.add_collection(self.tints, autolim=False)
        axes.figure.canvas.mpl_connect("button_press_event", self._on_click)

    def add(
        self,
        name: str,
        box: Rect,
        press: Callable[[], None],
        is_on: Callable[[], bool] = lambda: False,
        is_enabled: Callable[[], bool] = lambda: True,
    ) -> Text:
        """Add a button, and return its label."""
        self.axes.add_patch(_rounded(box, fc="white", ec=FAINT, clip_on=False))
        middle = box.left + box.width / 2, box.top + box.height / 2
        label = self.axes.text(*middle, name, ha="center", va="center_baseline")
        self.by_name[name] = PushButton(box, label, press, is_on, is_enabled)
        self.tints.set_paths([_rounded(button.box) for button in self.by_name.values()])
        return label

    def refresh(self) -> None:
        """Tint the buttons that are on, and veil those that are disabled."""
        fills, edges = np.zeros((2, len(self.by_name), 4))
        for index, button in enumerate(self.by_name.values()):
            if not button.is_enabled():
                fills[index] = edges[index] = to_rgba(PALE, 0.7)
            elif button.is_on():
                fills[index], edges[index] = to_rgba(ACCENT, 0.14), to_rgba(ACCENT)
        self.tints.set(facecolor=fills, edgecolor=edges)

    def _on_click(self, event: Any) -> None:
        if event.button != 1:
            return
        x, y = self.axes.transData.inverted().transform((event.x, event.y))
        for box, _, press, _, is_enabled in self.by_name.values():
            if box.left <= x <= box.right and box.top <= y <= box.bottom and is_enabled():
                press()


def _rounded(box: Rect, **style: Any) -> FancyBboxPatch:
    return FancyBboxPatch(box[:2], box.width, box.height, "round,pad=0,rounding_size=5", **style)


class FitPanel:
    """The side panel. It passes each wish to `change`, and displays what `show` is then given."""

    def __init__(
        self,
        figure: ResultFigure,
        refitter: Refitter,
        change: Callable[[FitSettings], None],
        save: Callable[[], None],
    ) -> None:
        self._figure, self._change, self.settings = figure, change, refitter.settings
        self._box = Rect(figure.layout.width - PANEL_WIDTH, 0, PANEL_WIDTH, figure.layout.height)
        self._axes = axes = figure.add_panel(self._box)
        axes.axhspan(0, self._box.height, color=PALE, lw=0)
        self.buttons, self._top = Buttons(axes), 6
        self.sliders: dict[str, Slider] = {}
        self.artists: list[Artist] = []  # Those that `show` changes
        self._updates: list[Callable[[], object]] = []

        controls = refitter.controls
        if "n_clusters" in controls:
            counts = sorted({*range(1, _MAX_K + 1), self.settings.n_clusters})
            self._add_slider("clusters, k", "n_clusters", counts, self._set_count)
        self._add_features(refitter.channel_noun, figure.content.grid.coordinates)
        weights = sorted({*_WEIGHTS, self.settings.position_weight})
        self._add_slider("weight of position", "position_weight", weights, self._set_weight)
        if "color_space" in controls:
            self._add_color_spaces()
        if "start" in controls:
            self._add_starts("points" in controls)
        self._top += _SECTION_GAP
        if refitter.save:
            self.buttons.add("Save", self._row(1)[0], save).set_fontweight("bold")
        self.status = axes.text(_PADDING, self._top + _GAP, "", va="top", size=8.5)
        self.artists += [self.buttons.tints, self.status]
        self.show(self.settings)

    def show(self, settings: FitSettings, status: str = "", is_error: bool = False) -> None:
        """Set every control to `settings`, and put a message under them."""
        self.settings = settings
        for update in self._updates:
            update()
        self.buttons.refresh()
        lines = textwrap.wrap(legible(status), _STATUS_COLUMNS, max_lines=_STATUS_LINES)
        self.status.set(text="\n".join(lines), color=ACCENT if is_error else MUTED)

    def _set(self, **changes: Any) -> None:
        self._change(self.settings._replace(**changes))

    def _set_shape(self, **changes: Any) -> None:
        """Change k or the features. Centres that came with the options no longer fit those."""
        if self.settings._replace(**changes) == self.settings:
            return
        start = STRATEGIES[0] if self.settings.start == GIVEN else self.settings.start
        self._set(start=start, **changes)

    def _set_count(self, count: int) -> None:
        self._set_shape(n_clusters=count, points=())

    def _set_weight(self, weight: float) -> None:
        coordinates = self.settings.coordinates or self._figure.content.grid.coordinates
        self._set_shape(position_weight=weight, coordinates=coordinates)

    def _add_heading(self, name: str, value: Callable[[], str] | None = None) -> None:
        self._top += _SECTION_GAP + _LINE_HEIGHT
        self._axes.text(_PADDING, self._top - 7, name, color=MUTED)
        if value:
            text = self._axes.text(PANEL_WIDTH - _PADDING, self._top - 7, "", ha="right", color=INK)
            self._updates.append(lambda: text.set_text(value()))
            self.artists.append(text)

    def _row(self, count: int) -> list[Rect]:
        """Return the boxes of a new row of buttons."""
        pitch, top = (PANEL_WIDTH - 2 * _PADDING + _GAP) / count, self._top
        self._top += BUTTON_HEIGHT + _GAP
        return [Rect(_PADDING + n * pitch, top, pitch - _GAP, BUTTON_HEIGHT) for n in range(count)]

    def _add_slider(
        self, name: str, setting: str, values: list[Any], choose: Callable[[Any], None]
    ) -> None:
        def is_unused() -> bool:
            return setting == "position_weight" and not self.settings.coordinates

        def text() -> str:
            return "off" if is_unused() else f"{getattr(self.settings, setting):g}"

        def update() -> None:
            index = np.searchsorted(values, getattr(self.settings, setting))
            set_quietly(slider, min(int(index), len(values) - 1))
            slider.poly.set_facecolor(FAINT if is_unused() else ACCENT)

        self._add_heading(name, text)
        box = Rect(self._box.left + _PADDING + 6, self._top, PANEL_WIDTH - 2 * _PADDING - 12, 18)
        slider = self.sliders[setting] = new_slider(self._figure.add_axes(box), len(values) - 1)
        slider.on_changed(lambda index: choose(values[int(index)]))
        self._top += 18
        self._updates.append(update)
        self.artists += slider_artists(slider)

    def _add_features(self, channel_noun: str, coordinates: str) -> None:
        def toggle_channel(index: int) -> None:
            flags = enumerate(self.settings.channels)
            self._set_shape(channels=tuple(is_on != (n == index) for n, is_on in flags))

        def toggle_coordinate(letter: str) -> None:
            self._set_shape(coordinates="".join(sorted({*self.settings.coordinates} ^ {letter})))

        def rename() -> None:
            names = "Lab" if self.settings.color_space == "lab" else "rgb"
            for label, name in zip(labels, names, strict=True):
                label.set_text(name)

        def has_channel(index: int) -> bool:
            return self.settings.channels[index]

        def has_coordinate(letter: str) -> bool:
            return letter in self.settings.coordinates

        self._add_heading("features")
        names = list("rgb") if len(self.settings.channels) == 3 else [channel_noun]
        boxes, add = self._row(len(names) + len(coordinates)), self.buttons.add
        labels = [
            add(name, boxes[n], partial(toggle_channel, n), partial(has_channel, n))
            for n, name in enumerate(names)
        ]
        for letter, box in zip(coordinates, boxes[len(names) :], strict=True):
            add(letter, box, partial(toggle_coordinate, letter), partial(has_coordinate, letter))
        if len(labels) == 3:
            self._updates.append(rename)
            self.artists += labels

    def _add_color_spaces(self) -> None:
        def is_in(space: str) -> bool:
            return self.settings.color_space == space

        self._add_heading("colour space")
        for name, box in zip(("RGB", "Lab"), self._row(2), strict=True):
            choose = partial(self._set_shape, color_space=name.lower())
            self.buttons.add(name, box, choose, partial(is_in, name.lower()))

    def _add_starts(self, can_click: bool) -> None:
        n_init = self.settings.n_init if self.settings.n_init > 1 else ClusterOptions.n_init

        def is_chosen(strategy: str) -> bool:
            return self.settings.start == strategy and not self.settings.points

        def is_random() -> bool:
            return not (self.settings.points or self.settings.start in (*REPEATABLE, GIVEN))

        def has_restarts() -> bool:
            return self.settings.n_init > 1

        def toggle_restarts() -> None:
            self._set(n_init=1 if has_restarts() else n_init)

        def draw_again() -> None:
            self._set(seed=self.settings.seed + 1)

        self._add_heading("start", lambda: f"seed {self.settings.seed}" * is_random())
        boxes = [box for _ in range(0, len(STRATEGIES), 2) for box in self._row(2)]
        for strategy, box in zip(STRATEGIES, boxes, strict=False):
            choose = partial(self._set, start=strategy, points=())
            self.buttons.add(strategy, box, choose, partial(is_chosen, strategy))
        self._top += _GAP
        left, right = self._row(2)
        self.buttons.add("New seed", left, draw_again, is_enabled=is_random)
        self.buttons.add(f"best of {n_init}", right, toggle_restarts, has_restarts, is_random)
        if can_click:
            hint = "Or click the image to place\ncentres. A right click undoes."
            self._axes.text(_PADDING, self._top + _GAP, hint, va="top", color=MUTED, size=8.5)
            self._top += 30
