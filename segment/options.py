"""The options: one definition of their names, defaults and limits, for command and library."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from segment.cores import core_count
from segment.errors import OptionError
from segment.keywords import (
    as_list,
    as_numbers,
    as_words,
    merge_groups,
    option,
    require_amount,
    require_choice,
    require_whole,
    spanned_numbers,
)

if TYPE_CHECKING:
    from numpy.random import Generator
    from numpy.typing import ArrayLike

Count: TypeAlias = int | Literal["auto"] | None
ChannelAxis: TypeAlias = int | Literal["auto"] | None

MAX_CLUSTERS = 65_535
MAX_SMOOTH, MAX_SMOOTHED_CLUSTERS = 10, 255
MAX_BANDS = 65_535
MAX_THREADS = 256
DEFAULT_CLUSTERS = 8
DEFAULT_SWATCHES, MAX_SWATCHES = 6, 255
AUTO_CLUSTERS = range(2, 13)
DEFAULT_POSITION_WEIGHT = 0.25
DEFAULT_MAX_PIXELS = 500_000_000
STRATEGIES = ("k-means++", "first", "random", "max-min", "mean-std", "strided", "stratified")
ALL_STRATEGIES = "all"
EMPTY_RULES = ("relocate", "keep")
COLOR_SPACES = ("rgb", "lab")
VIEWS = ("random", "mean")
DEFAULT_FPS, MIN_FPS, MAX_FPS = 2.0, 0.1, 50  # A GIF can go no faster.
STACK_AXES = ("z", "time", "bands")
FIND_WORDS = tuple(
    "dark bright red orange yellow green blue purple pink brown black grey white".split()
)


def thread_count(threads: int | None) -> int:
    """Return `threads`, or if that is None the number of cores that this process may use."""
    if threads is not None:
        require_whole("threads", threads, 1)
    return min(int(threads or core_count()), MAX_THREADS)


def semantic_option() -> Any:
    """Return the field that clusters, regions and cut-outs each have."""
    text = "Find whole objects in photos, with a pretrained network (88 MB, downloaded once)."
    return option(False, "--semantic", bool, text)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class RunOptions:
    """Options that every job has."""

    rng: int | Generator | None = option(0, "--seed", int, "Seed for every random choice.")
    threads: int | None = option(
        None, "--threads", int, "Threads to use; never changes the result.  [default: all cores]"
    )

    def __post_init__(self) -> None:
        if self.rng is not None and not hasattr(self.rng, "bit_generator"):
            require_whole("rng", self.rng, 0)
        thread_count(self.threads)


@dataclass(frozen=True, eq=False, repr=False)
class ClusterOptions(RunOptions):
    """Options for clustering any samples. None means that the caller did not choose."""

    n_clusters: Count = option(
        None, "-k", "count", "Number of clusters, or 'auto' to try 2 to 12.  [default: 8]"
    )
    standardize: bool = option(
        False, "--standardize", bool, "Scale each channel or column to unit variance."
    )
    init: str | ArrayLike = option(
        "k-means++",
        "--init",
        "start",
        f"How to pick the starting centres: {', '.join(STRATEGIES)}; all compares them. "
        "Or give them in feature units, as '0,0,0 1,1,1'.",
    )
    n_init: int = option(3, "--n-init", int, "Starts to try; the lowest inertia wins.")
    max_iter: int = option(
        100, "--max-iter", int, "Maximum number of centre updates; 0 only assigns."
    )
    tol: float = option(
        1e-4, "--tol", float, "Stop when centres move this little; 0 waits until nothing moves."
    )
    empty: str | None = option(
        None, "--empty", EMPTY_RULES, "What to do with an empty cluster.  [default: relocate]"
    )

    def __post_init__(self) -> None:
        if isinstance(self.n_clusters, str) and self.n_clusters != "auto":
            raise OptionError("n_clusters", f"must be a number or 'auto', not {self.n_clusters!r}")
        if self.n_clusters is not None and not isinstance(self.n_clusters, str):
            require_whole("n_clusters", self.n_clusters, 1, MAX_CLUSTERS)
        if isinstance(self.init, str):
            require_choice("init", self.init, (*STRATEGIES, ALL_STRATEGIES))
        elif self.n_clusters == "auto":
            raise OptionError("n_clusters", "cannot be 'auto' when the centres are given")
        require_whole("n_init", self.n_init, 1)
        require_whole("max_iter", self.max_iter, 0)
        require_amount("tol", self.tol)
        if self.empty is not None:
            require_choice("empty", self.empty, EMPTY_RULES)
        RunOptions.__post_init__(self)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PixelOptions:
    """Options for reading an image and cleaning its labels, whatever makes those labels."""

    mask: Any = option(
        None, "--mask", "file", "An image that is white, or painted, at the pixels to use."
    )
    min_size: int = option(
        0, "--min-size", int, "Merge connected components under N pixels into a neighbour."
    )
    max_pixels: int = option(
        DEFAULT_MAX_PIXELS, "--max-pixels", int, "Refuse files of more pixels or voxels."
    )
    channel_axis: ChannelAxis = option(
        "auto",
        "--channel-axis",
        "axis",
        "The axis of the bands, if a TIFF does not say; none is grey.",
    )
    stack_axis: str | None = option(
        None, "--stack-axis", STACK_AXES, "What the pages, frames or stacked files are."
    )
    bands: str | Sequence[int] | None = option(
        None, "--bands", "list", "Read only these bands, counted from 1, such as 30,20,10-12."
    )
    value_range: str | Sequence[float] | None = option(
        None, "--range", "pair", "The values that count as 0 and 1.  [default: from the image]"
    )
    nodata: float | None = option(None, "--nodata", float, "Exclude the pixels with this value.")
    spacing: float | str | Sequence[float] | None = option(
        None, "--spacing", "length", "A pixel's size in x and y.  [default: from the file]"
    )
    z_spacing: float | None = option(None, "--z-spacing", float, "The distance between slices.")
    unit: str | None = option(None, "--unit", str, "The unit of the spacing and of areas: mm, µm.")
    alpha: bool | None = option(
        None, "--alpha/--no-alpha", bool, "Whether the last of 2 or 4 channels is transparency."
    )

    def __post_init__(self) -> None:
        require_whole("min_size", self.min_size, 0)
        require_whole("max_pixels", self.max_pixels, 1)
        if self.channel_axis not in ("auto", None):
            require_whole("channel_axis", self.channel_axis, -5, 4)
        if self.stack_axis is not None:
            require_choice("stack_axis", self.stack_axis, STACK_AXES)
        if self.nodata is not None and not isinstance(self.nodata, Real):
            raise OptionError("nodata", f"must be a number, not {self.nodata!r}")
        if self.z_spacing is not None and not 1e-30 < self.z_spacing < 1e30:
            raise OptionError("z_spacing", f"must be a length above 0, not {self.z_spacing!r}")
        if not isinstance(self.unit, str | None):
            raise OptionError("unit", f"must be a name such as 'mm', not {self.unit!r}")
        _ = self.band_numbers, self.range_ends, self.pixel_lengths  # Parsing them checks them.

    @property
    def pixel_lengths(self) -> tuple[float, ...] | None:
        if self.spacing is None:
            return None
        lengths = as_numbers(self.spacing)
        if not lengths or not all(1e-30 < length < 1e30 for length in lengths):
            problem = f"must be a length above 0, or one for each axis, not {self.spacing!r}"
            raise OptionError("spacing", problem)
        return tuple(lengths)

    @property
    def band_numbers(self) -> tuple[int, ...] | None:
        if self.bands is None:
            return None
        numbers = (
            spanned_numbers(self.bands) if isinstance(self.bands, str) else as_list(self.bands)
        )
        if not numbers or not all(
            isinstance(n, Integral) and 1 <= int(n) <= MAX_BANDS for n in numbers
        ):
            raise OptionError("bands", f"must be numbers from 1, as in 4,3,2, not {self.bands!r}")
        return tuple(map(int, numbers))

    @property
    def range_ends(self) -> tuple[float, float] | None:
        if self.value_range is None:
            return None
        ends = as_numbers(self.value_range)
        if len(ends) != 2 or not -1e140 < ends[0] < ends[1] < 1e140:
            problem = f"must be a low and a higher value, as in 0,4095, not {self.value_range!r}"
            raise OptionError("value_range", problem)
        return ends[0], ends[1]


@dataclass(frozen=True, eq=False, repr=False)
class ImageOptions(PixelOptions, ClusterOptions):
    """Options for clustering the pixels of images."""

    features: str | Sequence[bool] | None = option(
        None,
        "--features",
        str,
        "Letters from rgbxyz, or a 0/1 mask such as 11100.  [default: all colour channels]",
    )
    color_space: str = option(
        "rgb", "--color-space", COLOR_SPACES, "With lab, the letters of --features are labxy."
    )
    position_weight: float | None = option(
        None,
        "--position-weight",
        float,
        "Weight of position; adds x and y unless --features is given.  [default: 0.25]",
    )
    smooth: float = option(
        0.0,
        "--smooth",
        float,
        "Remove noise: neighbours tend to share a label. 1 suits most images.",
    )
    texture: bool = option(
        False, "--texture", bool, "Cluster on local texture as well as colour. It also smooths."
    )
    semantic: bool = semantic_option()
    flatten: bool = option(False, "--flatten", bool, "Correct uneven illumination first.")
    find: str | Sequence[str] | None = option(
        None, "--find", "items", "Find what is dark, bright or of a colour (green); repeatable."
    )
    marks: Any = option(
        None, "--marks", "file", "Strokes that show each class: a transparent layer, or labels."
    )
    colors: str | Sequence[Any] | None = option(
        None, "--colors", str, "Starting colours, such as '#966e46,white'; fixed by --max-iter 0."
    )

    def __post_init__(self) -> None:
        ClusterOptions.__post_init__(self)
        PixelOptions.__post_init__(self)
        require_choice("color_space", self.color_space, COLOR_SPACES)
        if self.position_weight is not None:
            require_amount("position_weight", self.position_weight)
        if not (isinstance(self.smooth, Real) and 0 <= self.smooth <= MAX_SMOOTH):
            raise OptionError("smooth", f"must be from 0 to {MAX_SMOOTH}, not {self.smooth!r}")
        if self.colors is not None and self._is_init_given:
            raise OptionError("colors", "are the starting centres, so leave out init")
        if self.marks is not None:
            self._refuse_beside("marks, which set the classes")
        if self.find_words:
            self._check_beside_find()

    @property
    def find_words(self) -> tuple[str, ...]:
        """The words of `find`, in lower case and each once."""
        words = [] if self.find is None else as_words(self.find)
        for word in words:
            require_choice("find", word, FIND_WORDS)
        return tuple(dict.fromkeys(words))

    @property
    def _is_init_given(self) -> bool:
        return not (isinstance(self.init, str) and self.init == ClusterOptions.init)

    def _check_beside_find(self) -> None:
        self._refuse_beside(
            "find, which sets the classes",
            marks=self.marks is not None,
            smooth=bool(self.smooth),
            texture=self.texture,
            semantic=self.semantic,
            position_weight=self.position_weight is not None,
            color_space=self.color_space != "rgb",
        )

    def _refuse_beside(self, setter: str, **is_given: bool) -> None:
        """Raise an error if an option for the number of clusters, or one of these, is given."""
        is_given |= {
            "n_clusters": self.n_clusters is not None,
            "colors": self.colors is not None,
            "init": self._is_init_given,
            "standardize": self.standardize,
        }
        if given := [name for name in is_given if is_given[name]]:
            raise OptionError(given[0], f"has no use with {setter}; leave it out")


@dataclass(frozen=True, eq=False, repr=False)
class RegionOptions(PixelOptions, RunOptions):
    """Options for splitting a photo into connected regions."""

    n_regions: int | None = option(
        None, "-n", int, "Number of regions.  [default: chosen for each photo]"
    )
    superpixels: int | None = option(
        None, "--superpixels", int, "Make about this many superpixels, and do not merge them."
    )
    semantic: bool = semantic_option()

    def __post_init__(self) -> None:
        RunOptions.__post_init__(self)
        PixelOptions.__post_init__(self)
        for name in "n_regions", "superpixels":
            if getattr(self, name) is not None:
                require_whole(name, getattr(self, name), 1, MAX_CLUSTERS)
        if self.n_regions and self.superpixels:
            raise OptionError("superpixels", "are not merged into regions, so leave out -n")
        if self.semantic and self.superpixels:
            raise OptionError("semantic", "guides the merging, and superpixels are not merged")


@dataclass(frozen=True, eq=False, repr=False)
class PaletteOptions(PixelOptions, RunOptions):
    """Options for taking a palette from a picture."""

    n_colors: int | None = option(
        None, "-k", int, "Number of colours.  [default: the inks of flat artwork, or 6 for a photo]"
    )

    def __post_init__(self) -> None:
        RunOptions.__post_init__(self)
        PixelOptions.__post_init__(self)
        if self.n_colors is not None:
            require_whole("n_colors", self.n_colors, 1, MAX_SWATCHES)


@dataclass(frozen=True, eq=False, repr=False)
class TableOptions:
    """How to read a table file. A column is a header name or a number from 1."""

    columns: Sequence[str] = option(
        (), "--columns", "items", "Cluster only these, such as 'width,height' or 3-32."
    )
    ignore: Sequence[str] = option((), "--ignore", "items", "Leave these columns out.")
    classes: str | None = option(
        None, "--classes", str, "Compare the clusters with the classes in this column."
    )
    header: bool | None = option(
        None, "--header/--no-header", bool, "Whether the first row names the columns, if unclear."
    )
    decimal: str | None = option(None, "--decimal", (".", ","), "The decimal mark, if unclear.")
    sheet: str | None = option(None, "--sheet", str, "A workbook's sheet, by name or number.")


@dataclass(frozen=True)
class ObjectOptions:
    """How a selection is made into objects, and which of them are kept."""

    split: bool = False
    diameters: tuple[float, float] = (0.0, math.inf)  # The least and the most
    edge: bool = True

    @classmethod
    def of(cls, split: bool, diameter: str | Sequence[float] | None, edge: bool) -> ObjectOptions:
        if diameter is None:
            return cls(split, edge=edge)
        limits = as_numbers(diameter)
        if len(limits) != 2 or not 0 <= limits[0] < limits[1]:
            problem = f"takes the least and the most, as in 8,40 or 8,inf, not {diameter!r}"
            raise OptionError("diameter", problem)
        return cls(split, (limits[0], limits[1]), edge)


@dataclass(frozen=True, eq=False, repr=False)
class OutputOptions:
    """The files to write beside labels.png, mean.png and clusters.csv."""

    frames: bool = option(
        False,
        "--frames",
        bool,
        "Write every step as frames/000.png, ...; with --figure, figures/ too.",
    )
    gif: bool = option(
        False, "--gif", bool, "Write the steps as iterations.gif; with --figure, figure.gif too."
    )
    figure: bool = option(False, "--figure", bool, "Write what --show shows as figure.png.")
    fps: float = option(DEFAULT_FPS, "--fps", float, "Steps a second, in the GIFs and the window.")
    view: str = option("random", "--view", VIEWS, "The colours of frames, GIFs and figures.")
    overlay: bool = option(False, "--overlay", bool, "Write overlay.png: outlines and ids.")
    masks: bool = option(False, "--masks", bool, "Write one mask for each id as masks/1.png, ...")
    ids: bool = option(False, "--ids", bool, "Write ids.png, whose grey levels are the ids.")
    probabilities: bool = option(
        False, "--probabilities", bool, "Write probabilities.tif: how likely each id is."
    )
    merge: Sequence[str] = option(
        (), "--merge", "items", "Give some ids one id and a name, as in crop=2,3; repeatable."
    )
    select: Sequence[Any] = option(
        (),
        "--select",
        "items",
        "Cut out a name (green), id, point (@120,45) or colour; repeatable.",
    )
    invert: bool = option(False, "--invert", bool, "Select the other clusters.")
    largest: bool = option(
        False, "--largest", bool, "Keep the selection's largest connected component."
    )
    fill_holes: bool = option(False, "--fill-holes", bool, "Fill the selection's holes.")
    fill_slices: bool = option(
        False, "--fill-slices", bool, "Fill the holes of each slice, as for a core's open pores."
    )
    objects: bool = option(
        False, "--objects", bool, "Measure the selection's connected components in objects.csv."
    )
    split: bool = option(False, "--split", bool, "Separate touching objects by watershed.")
    diameter: str | Sequence[float] | None = option(
        None, "--diameter", "limits", "Keep objects of this size, in the spacing's unit or pixels."
    )
    edge: bool = option(
        True, "--edge/--no-edge", bool, "Keep or drop objects at the frame or an excluded area."
    )
    geojson: bool = option(False, "--geojson", bool, "Write outlines.geojson: exact polygons.")
    svg: bool = option(False, "--svg", bool, "Write outlines.svg: smooth shapes in mean colours.")

    def __post_init__(self) -> None:
        merge_groups(self.merge)
        require_choice("view", self.view, VIEWS)
        if not (isinstance(self.fps, Real) and MIN_FPS <= self.fps <= MAX_FPS):
            raise OptionError("fps", f"must be from {MIN_FPS} to {MAX_FPS}, not {self.fps!r}")
        for name in "invert", "largest", "fill_holes", "fill_slices":
            if getattr(self, name) and not self.select:
                raise OptionError(name, "refines a selection, so add --select")
        if self.objects and not self.select:
            raise OptionError(
                "objects", "counts the connected components of a selection, so add --select"
            )
        if self.split and not self.objects:
            raise OptionError("split", "separates touching objects, so add --objects")
        if self.object_options != ObjectOptions(self.split) and not self.objects:
            raise OptionError(
                "diameter" if self.edge else "edge", "picks objects, so add --objects"
            )

    @property
    def needing_whole_image(self) -> str | None:
        """The first option given that cannot be done by chunks, if any."""
        names = "objects largest fill_holes fill_slices geojson svg probabilities gif figure frames"
        return next((name for name in names.split() if getattr(self, name)), None)

    @property
    def object_options(self) -> ObjectOptions:
        return ObjectOptions.of(self.split, self.diameter, self.edge)
