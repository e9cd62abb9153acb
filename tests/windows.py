"""Driving a window's controls with mouse and key events, on a canvas that needs no screen."""

from matplotlib.backend_bases import KeyEvent, MouseEvent
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from segment.plot.viewer import Viewer, window_size


def window(result, **options):
    return open_viewer(result.figure_content(), **options)


def open_viewer(content, view="random", fps=2, refitter=None):
    figure = FigureCanvasAgg(Figure(window_size(content, refitter), 100)).figure
    viewer = Viewer(content, figure, view, fps, refitter)
    figure.canvas.draw()
    return viewer


def _mouse(viewer, name, axes, x, y, button=None):
    canvas = viewer.figure.canvas
    event = MouseEvent(name, canvas, *axes.transData.transform((x, y)), button)
    canvas.callbacks.process(name, event)


def hover(viewer, axes, x, y):
    _mouse(viewer, "motion_notify_event", axes, x, y)
    return viewer.tip.get_text()


def click(viewer, axes, x, y, button=1):
    for name in "button_press_event", "button_release_event":
        _mouse(viewer, name, axes, x, y, button)


def drag(viewer, slider, value):
    """Takes the slider by its handle, and moves that to `value`."""
    middle = sum(slider.ax.get_ylim()) / 2
    handle = min(max(slider.val, 0.1), slider.valmax - 0.1)
    _mouse(viewer, "button_press_event", slider.ax, handle, middle, 1)
    for name in "motion_notify_event", "button_release_event":
        _mouse(viewer, name, slider.ax, value, middle, 1)


def push(viewer, *names):
    for name in names:
        buttons = viewer.buttons if name in viewer.buttons.by_name else viewer.panel.buttons
        box = buttons.by_name[name].box
        click(viewer, buttons.axes, box.left + box.width / 2, box.top + box.height / 2)
    return viewer.number


def press(viewer, *keys):
    for key in keys:
        canvas = viewer.figure.canvas
        canvas.callbacks.process("key_press_event", KeyEvent("key_press_event", canvas, key))
    return viewer.number
