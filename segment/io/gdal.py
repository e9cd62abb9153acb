"""A map's position, coordinate reference system (CRS) and nodata, as GDAL reads them.

GDAL follows names inside files to other files and to URLs. So it is never given a user's folder:
it opens a copy in memory, with one fixed driver. For all but JPEG 2000, the copy is a TIFF of one
pixel that has the image's tags. Copies of the sidecars lie beside it.
"""

import io
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4
from xml.etree import ElementTree

import numpy as np
import rasterio
import tifffile
from rasterio.crs import CRS
from rasterio.errors import NotGeoreferencedWarning

from segment.arrays import Array
from segment.errors import InputError
from segment.io.geotags import KEYS_CODE, NODATA_CODE, RPC_CODE, geotags_of
from segment.io.ground import Ground, Transform
from segment.io.raster import Geometry, GeoTags, upright
from segment.notices import notify

_UNIT_KEY = 3076
_FARTHEST = 1e12  # A larger number in a transform is damage.
_MOST_TEXT_BYTES = 1 << 20  # Of a world file or a MapInfo table
_PAM_ELEMENTS = "SRS", "GeoTransform", "GCPList", "PAMRasterBand"
# The ways in which a PROJ string or WKT can give the path or URL of a file
_NAMED_FILE = re.compile(
    rb"""(?ix) (?: (?:init|grids|file|model) \s*=\s* | PROJ4_GRIDS"\s*,\s*
    | PARAMETERFILE \s*[\[(]\s* "[^"]*" \s*,\s* ) (?:"+[^"<\0]*|[^\s"<\0]*) [/\\]"""
)


def read_georeference(
    values: Array,
    tags: GeoTags,
    jp2: bytes | None,
    sidecars: Mapping[str, Path],
    orientation: object,
) -> tuple[Geometry, Array | None]:
    """Return the geometry and the nodata of a map, as `read_map` describes them."""
    shape = values.shape[-3], values.shape[-2]
    with _opened(jp2 or _stand_in(tags, values), bool(jp2), sidecars) as dataset:
        crs, gcps, nodata = dataset.crs or None, dataset.gcps, dataset.nodatavals
        transform = _upright_transform(dataset.transform, shape, orientation)
    if "wld" in sidecars and not transform:
        notify(f"{sidecars['wld'].name} is not a world file's six numbers, so it is ignored")
    if crs and not (crs.is_projected or crs.is_geographic):
        # GDAL makes a local grid in metres of any GeoTIFF keys that it cannot resolve.
        keys = next((value[4::4] for code, _, _, value in tags if code == KEYS_CODE), None)
        if keys is not None and _UNIT_KEY not in keys:
            crs = None
        else:
            notify("the map's CRS is not tied to the Earth, so sizes are those on its own grid")

    tags = tuple(tag for tag in tags if tag[0] != NODATA_CODE) if orientation == 1 else ()
    if transform and (sidecars or not tags):
        polynomials = (tag for tag in tags if tag[0] == RPC_CODE)
        tags = *_tags_for(crs, transform=rasterio.Affine(*transform)), *polynomials
    elif gcps[0] and orientation == 1 and (sidecars or not tags):
        tags = _tags_for(gcps[1], gcps=gcps[0])
    geometry = Geometry(
        geotags=tags,
        has_world_file=bool(transform) and "wld" in sidecars,
        transform=transform,
        crs=crs.to_wkt(version="WKT2_2019") if crs and transform else None,
    )
    has_nodata = any(value is not None for value in nodata)
    return _on_the_ground(geometry, shape), np.array(nodata, float) if has_nodata else None


def crs_name(wkt: str) -> str:
    """Return a CRS as GeoJSON names it for GDAL: by its code if that says all, or else in full."""
    with rasterio.Env():
        crs = CRS.from_wkt(wkt)
        code = crs.to_authority()
        if not code or CRS.from_authority(*code) != crs:
            return _in_full(wkt)
    if code in (("EPSG", "4326"), ("OGC", "CRS84")):
        return "urn:ogc:def:crs:OGC:1.3:CRS84"  # With longitude first, as it is here
    return "urn:ogc:def:crs:{}::{}".format(*code)


def _in_full(wkt: str) -> str:
    """Return a CRS's WKT, unless GeoPandas would take that for a UTM zone in metres."""
    import pyproj  # GDAL's own PROJ string can make PROJ look for grids on the network.

    text = ""
    with warnings.catch_warnings(action="ignore"), suppress(pyproj.exceptions.CRSError):
        text = pyproj.CRS.from_wkt(wkt).to_proj4()
    is_mistakable = re.search(r"\+proj=(utm|tmerc) .*\+datum=", text) and "+units=m" not in text
    return text if is_mistakable else wkt


def _on_the_ground(geometry: Geometry, shape: tuple[int, int]) -> Geometry:
    """Return the geometry with its `Ground`, and the size and shear of its middle pixel."""
    if not (geometry.crs and geometry.transform):
        return geometry
    ground = Ground(geometry.crs, geometry.transform, shape)
    if (basis := ground.middle_basis()) is None:
        notify("the map's CRS does not give its size on the ground, so sizes are in pixels")
        return geometry
    width, height = np.hypot(*basis).tolist()
    return geometry._replace(
        # To seven digits, a conformal map's pixels are square, as they are meant to be.
        spacing=(float(f"{height:.7g}"), float(f"{width:.7g}")),
        unit="m",
        cosines=(round(float(basis[0, 1]) / height, 7), 0.0, 0.0),
        ground=ground,
    )


def _upright_transform(
    stored: Any, shape: tuple[int, int], orientation: object
) -> Transform | None:
    """Return GDAL's transform for the upright image of this shape, or None if it is no use."""
    if stored.is_identity or not all(abs(number) < _FARTHEST for number in stored):
        return None
    matrix = np.reshape(stored, (3, 3))
    if orientation != 1:
        height, width = shape[::-1] if orientation in (5, 6, 7, 8) else shape
        corners = np.array([[(x, y, 1) for x in (0, width)] for y in (0, height)])
        (origin, right), (below, _) = upright(corners, orientation)
        steps = (right - origin) / shape[1], (below - origin) / shape[0]
        matrix = matrix @ np.column_stack([*steps, origin])
    return None if stored.is_degenerate else Transform(*matrix[:2].ravel().tolist())


@contextmanager
def _quiet_gdal(**settings: Any) -> Iterator[None]:
    with rasterio.Env(**settings), warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        yield


@contextmanager
def _opened(image: bytes, is_jp2: bool, sidecars: Mapping[str, Path]) -> Iterator[Any]:
    """Yield the rasterio dataset of an image and its sidecars, alone in a folder in memory."""
    files = {"map.img": image}
    for kind, path in sidecars.items():
        if kind == "aux.xml":
            files["map.img.aux.xml"] = _pam_georeference(path)
        else:
            with path.open("rb") as file:
                files[f"map.{kind}"] = file.read(_MOST_TEXT_BYTES).removeprefix(b"\xef\xbb\xbf")
    texts = {**files, "map.img": _without_codestream(image) if is_jp2 else image}
    if any(_NAMED_FILE.search(text.replace(b"&quot;", b'"')) for text in texts.values()):
        raise InputError(
            "its CRS names another file or a URL, which is not opened; assign it an EPSG code"
        )
    folder = uuid4().hex
    with _quiet_gdal(GDAL_DISABLE_READDIR_ON_OPEN=False), ExitStack() as stack:
        copies = [
            stack.enter_context(rasterio.MemoryFile(data, dirname=folder, filename=name))
            for name, data in files.items()
            if data
        ]
        with rasterio.open(copies[0].name, driver="JP2OpenJPEG" if is_jp2 else "GTiff") as dataset:
            yield dataset


def _without_codestream(jp2: bytes) -> bytes:
    """Return the boxes of a JPEG 2000 file around the one that holds its pixels."""
    start = max(jp2.find(b"jp2c\xff\x4f\xff\x51") - 4, 0)
    length = int.from_bytes(jp2[start : start + 4]) or len(jp2)  # 0 is "to the end".
    return jp2[:start] + jp2[start + length :]


def _pam_georeference(path: Path) -> bytes:
    """Return an .aux.xml file with only its position and nodata, and so no names of files."""
    try:
        root = ElementTree.fromstring(path.read_bytes().decode("utf-8-sig", "replace"))
    except ElementTree.ParseError:
        notify(f"{path.name} is not XML, so it is ignored")
        return b""
    root[:] = [
        part for part in root if part.tag in _PAM_ELEMENTS or part.get("domain") == "xml:ESRI"
    ]
    for band in root.iterfind("PAMRasterBand"):
        band[:] = band.findall("NoDataValue")
    return ElementTree.tostring(root, "unicode").encode()


def _stand_in(tags: GeoTags, values: Array) -> bytes:
    """Return a TIFF of one pixel with these tags, and with the bands and type of `values`."""
    # rasterio takes text for UTF-8, which older files' is not.
    readable: list[Any] = [
        (*head, re.sub(rb"[\x80-\xff]", b"?", value) if isinstance(value, bytes) else value, True)
        for *head, value in tags
    ]
    dtype = np.result_type(values.dtype, np.float32 if values.dtype.kind == "f" else np.int8)
    pixel = np.zeros((1, 1, values.shape[-1]), np.uint8 if values.dtype == np.uint8 else dtype)
    layout: dict[str, Any] = {"planarconfig": "contig"} if pixel.size > 1 else {}
    file = io.BytesIO()
    tifffile.imwrite(file, pixel, photometric="minisblack", extratags=readable, **layout)
    return file.getvalue()


def _tags_for(crs: CRS | None, **position: Any) -> GeoTags:
    """Return the GeoTIFF tags that GDAL writes for a CRS, and a transform or control points."""
    profile = {"driver": "GTiff", "width": 1, "height": 1, "count": 1, "dtype": "uint8"}
    # A projection that GeoTIFF has no keys for is spelled out in ESRI's way.
    for flavor in "STANDARD", "ESRI_PE":
        with _quiet_gdal(GDAL_PAM_ENABLED=False), rasterio.MemoryFile() as memory:
            memory.open(crs=crs, geotiff_keys_flavor=flavor, **profile, **position).close()
            with memory.open() as written, tifffile.TiffFile(io.BytesIO(memory.read())) as file:
                tags, kept = geotags_of(file.pages.first), written.crs or written.gcps[1]
        if not crs or (kept and kept.is_projected == crs.is_projected):
            break
    return tags
