"""Copying the TIFF tags that hold a map's position and nodata."""

from typing import Any

from segment.io.raster import GeoTags

KEYS_CODE, NODATA_CODE, RPC_CODE = 34735, 42113, 50844
GEO_CODES = 33550, 33922, 34264, KEYS_CODE, 34736, 34737, RPC_CODE, NODATA_CODE
_TEXTS = 34737, NODATA_CODE
_ASCII, _SHORT, _DOUBLE = 2, 3, 12


def geotags_of(page: Any) -> GeoTags:
    """Return the GeoTIFF and nodata tags of a tifffile page, as they can be written again."""
    tags: list[tuple[int, int, int, Any]] = []
    for tag in (page.tags[code] for code in GEO_CODES if code in page.tags):
        if tag.code in _TEXTS:  # Keys point at its bytes, in whatever encoding they are.
            page.parent.filehandle.seek(tag.valueoffset)
            text = page.parent.filehandle.read(tag.count).rstrip(b"\0") + b"\0"
            tags.append((tag.code, _ASCII, len(text), text))
        elif tag.count:
            values = [tag.value] if isinstance(tag.value, int | float) else tag.value
            if tag.code == KEYS_CODE:
                keys = tuple(int(value) & 0xFFFF for value in values)
                tags.append((tag.code, _SHORT, len(keys), keys))
            else:
                tags.append((tag.code, _DOUBLE, len(values), tuple(map(float, values))))
    return tuple(tags)
