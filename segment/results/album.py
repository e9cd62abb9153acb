"""The photos behind the cut window. One is open at a time, and each remembers its edits."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from segment.cutout.cutter import Cutter
from segment.cutout.editing import Draft, Editor
from segment.errors import SegmentError


class Page(NamedTuple):
    """One photo of an album."""

    cutter: Cutter
    draft: Draft  # The cut to start from
    save: Callable[[Draft], object] | None


class Album:
    """Photos to edit in turn. `open_page` reads and cuts the one at an index."""

    editor: Editor

    def __init__(self, titles: Sequence[str], open_page: Callable[[int], Page]) -> None:
        self.titles, self.index, self._open_page = titles, -1, open_page
        self._histories: dict[int, list[Draft]] = {}
        self._save: Callable[[Draft], object] | None = None
        self._saved: Draft | None = None

    @property
    def can_save(self) -> bool:
        return self._save is not None

    def show(self, title: str) -> None:
        """Open the window on the first photo that can be read, and return when it is closed."""
        from segment.plot.cut_window import show

        self.turn(1)
        if self.index >= 0:
            show(self, title)

    def turn(self, step: int) -> str:
        """Save any changes, and open the next photo, or with a `step` of -1 the one before.

        Return what the user should know: that a photo was skipped, or that there is no other.
        """
        self.save_changes()
        remark = f"This is the {'last' if step > 0 else 'first'} photo."
        for index in range(self.index + step, len(self.titles) if step > 0 else -1, step):
            try:
                cutter, draft, self._save = self._open_page(index)
            except SegmentError as error:
                remark = f"Skipped {self.titles[index]}: {error}"
                continue
            if len(self._histories.get(self.index, ())) == 1:  # It can be cut again.
                del self._histories[self.index]
            self.editor = Editor(cutter, self._histories.setdefault(index, [draft]))
            remark = "" if index == self.index + step else remark
            self.index, self._saved = index, self.editor.draft
            break
        return remark

    def save(self) -> None:
        """Save the open photo's cut-out."""
        if self._save:
            self._save(self.editor.draft)
        self._saved = self.editor.draft

    def save_changes(self) -> None:
        """Save the open photo's cut-out if it has changed since it was opened or saved."""
        if self._saved and self.editor.draft is not self._saved:
            self.save()
