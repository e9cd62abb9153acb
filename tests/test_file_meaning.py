"""What a file's tags say about its numbers: colours, depth, lookup tables and missing data."""

import io
import struct
import tracemalloc
import zlib

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from files import map_tags, png_with, raster, tiff, written
from pictures import save, stripes
from PIL import Image

from segment import SegmentError, SegmentWarning, segment_image
from segment.io.suffixes import is_image_name, stem_of

RANDOM = np.random.default_rng(0)
BYTES = RANDOM.integers(0, 256, (48, 64, 3), np.uint8)
TWELVE_BITS = RANDOM.integers(0, 4096, (48, 64, 3), np.uint16)
PASTELS = stripes((200, 170, 170), (170, 195, 210), (235, 230, 215), width=16, height=16)
BRICK = stripes((200, 80, 60), width=16, height=16)
LEFT = np.broadcast_to(np.arange(64) < 16, (48, 64))
RAMP = np.arange(256, dtype=np.uint16) * 257
GREEN_LUT = np.stack([0 * RAMP, RAMP, 0 * RAMP])
SRGB = imagecodecs.cms_profile("srgb")


def deep(values, bits):
    return np.rint(values / 255 * (2**bits - 1)).astype(np.uint16)


def shown(path):
    read = raster(path)
    return read.values[0, 0] / (read.white or 255) * 255


def heic(values, **options):
    mode = "RGB" if values.itemsize == 1 else "RGB;16"
    file = io.BytesIO()
    image = pillow_heif.from_bytes(mode, values.shape[1::-1], values.tobytes())
    image.save(file, quality=-1, chroma=444, **options)
    return file.getvalue()


def tiff_bytes(values, **options):
    return tiff(io.BytesIO(), values, photometric="rgb", **options).getvalue()


DEEP_PASTELS = {
    "png": lambda: png_with(deep(PASTELS, 16) + 9),
    "avif": lambda: imagecodecs.avif_encode(deep(PASTELS, 10), level=100, bitspersample=10),
    "heic": lambda: heic(deep(PASTELS, 16)),
    "ppm": lambda: b"P6 48 16 1023\n" + deep(PASTELS, 10).astype(">u2").tobytes(),
    "jpg": lambda: imagecodecs.jpeg8_encode(
        deep(PASTELS, 12), 100, bitspersample=12, outcolorspace="rgb"
    ),
    "jp2": lambda: imagecodecs.jpeg2k_encode(deep(PASTELS, 12), bitspersample=12),
    "tif": lambda: tiff_bytes(deep(PASTELS, 16) + 9, iccprofile=SRGB),
    "float.tif": lambda: tiff_bytes(PASTELS / 255.1, iccprofile=SRGB),
}


@pytest.mark.parametrize("suffix", DEEP_PASTELS)
def test_deep_pastels_keep_their_colours(tmp_path, suffix):
    path = written(tmp_path / f"a.{suffix}", DEEP_PASTELS[suffix]())
    assert shown(path) == pytest.approx([200, 170, 170], abs=0.5)
    assert segment_image(path, 3).stats()["color"][0] == "#c8aaaa"


def test_measurements_have_no_white(tmp_path):
    for data in (
        png_with(TWELVE_BITS[..., 0].copy()),
        tiff_bytes(TWELVE_BITS),
        tiff_bytes(TWELVE_BITS, iccprofile=SRGB, extratags=map_tags()),
    ):
        assert raster(written(tmp_path / "a", data)).white is None


def test_display_p3_by_its_codes(tmp_path):
    for data in (
        png_with(BRICK, cICP=bytes([12, 13, 0, 1])),
        png_with(deep(BRICK, 16), cICP=bytes([12, 13, 0, 1])),
        imagecodecs.avif_encode(BRICK, level=100, primaries=12, transfer=13),
        heic(BRICK, color_primaries=12, transfer_characteristics=13, matrix_coefficients=0),
    ):
        assert shown(written(tmp_path / "a", data)) == pytest.approx([216, 69, 50], abs=1)
        assert raster(tmp_path / "a", as_stored=True).values[0, 0, 0] in (200, 200 * 257)


@pytest.mark.parametrize(("transfer", "grey", "white"), [(16, 0.38, 0.58), (18, 0.43, 0.75)])
def test_hdr_has_its_grey_and_white_where_a_photo_has(tmp_path, transfer, grey, white):
    levels = stripes(*([level * 1023] * 3 for level in (grey, white, 0.9)), dtype=np.uint16)
    data = imagecodecs.avif_encode(levels, 100, bitspersample=10, primaries=9, transfer=transfer)
    middle, paper, highlight = raster(written(tmp_path / "a", data)).values[0, ::10, 1] / 257
    assert 95 < middle < 125
    assert 240 < paper < highlight


def test_png_gamma(tmp_path):
    linear, usual = struct.pack(">I", 100_000), struct.pack(">I", 45_455)
    path = written(tmp_path / "a.png", png_with(BRICK, gAMA=linear))
    assert shown(path) == pytest.approx([229, 152, 133], abs=0.5)
    corners = struct.pack(">8I", 31270, 32900, 64000, 33000, 30000, 60000, 15000, 6000)
    for tags in {"gAMA": usual}, {"gAMA": usual, "cHRM": corners}, {"gAMA": linear, "sRGB": b"\0"}:
        assert np.array_equal(raster(written(path, png_with(BYTES, **tags))).values, BYTES)


@pytest.mark.parametrize("channels", [1, 3])
def test_shadows_of_linear_light_are_exact(tmp_path, channels):
    values = np.full((4, 4, channels), 655, np.uint16)
    path = written(tmp_path / "a.png", png_with(values, gAMA=struct.pack(">I", 100_000)))
    assert raster(path).values / 257 == pytest.approx(25.46, abs=0.05)


def test_a_png_with_megabytes_of_xmp(tmp_path):
    text = b"XML:com.adobe.xmp\0\1\0\0\0" + zlib.compress(b" " * 3_000_000)
    path = written(tmp_path / "a.png", png_with(BYTES, iTXt=text))
    assert np.array_equal(raster(path).values, BYTES)


@pytest.mark.parametrize(
    "damage", [lambda d: d[:-3000], lambda d: d[:-3000] + bytes(99) + d[-2901:]]
)
def test_a_damaged_png_leaves_nothing_in_memory(tmp_path, damage):
    path = written(tmp_path / "a.png", damage(png_with(np.tile(BYTES, (20, 20, 1)))))
    tracemalloc.start()
    for _ in range(5):
        with pytest.raises(SegmentError, match=r"truncated|damaged"):
            raster(path)
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert kept < BYTES.nbytes * 400


@pytest.mark.parametrize(
    ("values", "encode"),
    [
        (TWELVE_BITS, lambda v: b"P6\n# note\n64 48\n65535\n" + v.astype(">u2").tobytes()),
        (TWELVE_BITS[..., :1], lambda v: b"P5 64 48 4095\n" + v.astype(">u2").tobytes()),
        (BYTES[..., :1] % 10, lambda v: b"P2 64 48 9\n" + " ".join(map(str, v.flat)).encode()),
        (TWELVE_BITS, lambda v: imagecodecs.jpeg8_encode(v, lossless=True, bitspersample=12)),
        (BYTES, lambda v: imagecodecs.jpeg2k_encode(v, codecformat="jp2")),
        (TWELVE_BITS[..., :1], lambda v: imagecodecs.jpeg2k_encode(v[..., 0], codecformat="j2k")),
        (np.tile(TWELVE_BITS, 2), lambda v: imagecodecs.jpeg2k_encode(v, planar=False)),
    ],
)
def test_values_are_read_exactly_or_not_at_all(tmp_path, values, encode):
    data = encode(values)
    read = raster(written(tmp_path / "a", data))
    assert np.array_equal(read.values, values)
    assert not read.is_lossy
    with pytest.raises(SegmentError, match="truncated"):
        raster(written(tmp_path / "a", data[: len(data) * 9 // 10]))


def test_four_bits_keep_their_values(tmp_path):
    values = BYTES[..., 0] % 10
    path = tiff(tmp_path / "a.tif", (values[:, ::2] << 4) | values[:, 1::2], metadata=None)
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages[0].tags["ImageWidth"].overwrite(64)
        file.pages[0].tags["BitsPerSample"].overwrite(4)
    assert np.array_equal(raster(path).values[..., 0], values)
    Image.fromarray(LEFT).save(tmp_path / "a.png")
    assert np.array_equal(raster(tmp_path / "a.png", as_stored=True).values[..., 0], LEFT)


@pytest.mark.parametrize(
    ("name", "options", "is_lossy"),
    [
        *((f"a.{suffix}", {}, True) for suffix in ("jpg", "webp", "avif")),
        *((f"a.{suffix}", {}, False) for suffix in ("png", "tif", "jp2")),
        ("a.webp", {"exif": b"Exif\0\0II*\0\x08\0\0\0\0\0\0\0\0\0"}, True),
        ("a.webp", {"lossless": True, "icc_profile": SRGB}, False),
        ("a.tif", {"compression": "jpeg"}, True),
        ("a.jp2", {"irreversible": True}, True),
    ],
)
def test_lossy_files_say_so(tmp_path, name, options, is_lossy):
    assert raster(save(tmp_path / name, BYTES, **options), as_stored=True).is_lossy is is_lossy


@pytest.mark.parametrize(
    ("values", "options"),
    [
        (BYTES, {"imagej": True, "colormap": GREEN_LUT, "metadata": {"axes": "CYX"}}),
        (BYTES[..., :1], {"imagej": True, "colormap": GREEN_LUT}),
        (BYTES[..., :1], {"ome": True, "colormap": GREEN_LUT}),
        (BYTES[..., :1], {"colormap": np.stack([RAMP] * 3)}),
        (BYTES[..., :1], {"photometric": "miniswhite", "description": "ImageJ=1.54f\n"}),
        (TWELVE_BITS[..., :1], {"colormap": GREEN_LUT.repeat(256, axis=1)}),
    ],
)
def test_a_lookup_table_does_not_replace_intensities(tmp_path, values, options):
    path = tiff(tmp_path / "a.tif", np.moveaxis(values, 2, 0).squeeze(), **options)
    assert np.array_equal(raster(path).values, values)


def test_floats_in_which_zero_is_white(tmp_path):
    path = tiff(tmp_path / "a.tif", np.float32([[0, 0.25, 1]]), photometric="miniswhite")
    assert raster(path).values.ravel().tolist() == [1, 0.75, 0]


@pytest.mark.parametrize("share", [0.3, 0.6, 0.9, 0.99])
@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True},
        {"imagej": True, "truncate": True},
        {"imagej": True, "compression": "zlib"},
        {"ome": True, "compression": "zlib"},
        {"ome": True},
        {"truncate": True},
        {"metadata": None, "compression": "zlib"},
        {},
    ],
)
def test_a_cut_off_tiff_of_several_pages_is_refused(tmp_path, options, share):
    options = {"metadata": {"axes": "CYX"}, "photometric": "minisblack"} | options
    data = tiff(io.BytesIO(), np.moveaxis(TWELVE_BITS, 2, 0), **options).getvalue()
    with pytest.raises(SegmentError, match="truncated"):
        raster(written(tmp_path / "a.tif", data[: int(share * len(data))]))


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_plane_with_the_description_of_its_stack(tmp_path, compression):
    options = {"description": "ImageJ=1.54f\nimages=9\nslices=9\n", "metadata": None}
    path = tiff(tmp_path / "a.tif", BYTES[..., 0], compression=compression, **options)
    with pytest.warns(SegmentWarning, match="more planes"):
        assert np.array_equal(raster(path).values, BYTES[..., :1])


def test_a_thumbnail_may_come_first(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(BYTES[::5, ::5], subfiletype=1, metadata=None)
        file.write(BYTES, metadata=None)
    assert np.array_equal(raster(tmp_path / "a.tif").values, BYTES)


def test_raw_photos_are_refused(tmp_path):
    tiff(tmp_path / "a.dng", BYTES, extratags=[(50706, 1, 4, (1, 4, 0, 0))])
    with tifffile.TiffWriter(tmp_path / "a.nef") as file:
        file.write(BYTES[::4, ::4], subfiletype=1, subifds=1, metadata=None)
        file.write(TWELVE_BITS[..., 0], photometric="cfa", metadata=None)
    for name in "a.dng", "a.nef":
        with pytest.raises(SegmentError, match="raw file"):
            raster(tmp_path / name)


def test_jpeg_planes_in_a_tiff(tmp_path):
    planes = np.moveaxis(PASTELS, 2, 0)
    strips = (bytes(imagecodecs.jpeg8_encode(plane.copy(), 100)) for plane in planes)
    options = {"photometric": "minisblack", "planarconfig": "separate", "compression": "jpeg"}
    path = tiff(tmp_path / "a.tif", strips, shape=planes.shape, dtype="u1", **options)
    with tifffile.TiffFile(path, mode="r+") as file:
        file.pages[0].tags["PhotometricInterpretation"].overwrite(2)
        file.pages[0].tags["ExtraSamples"].overwrite(())
    assert np.abs(raster(path).values - PASTELS.astype(int)).max() <= 1


def excluded(path):
    return segment_image(path, 2).labels == 0


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1.#QNAN", np.nan),
        ("-1.#INF", -np.inf),
        ("-3.402823e+38", np.finfo("f4").min),
        ("-3.402823e+38", -3.402823e38),
        ("-9999,5", -9999.5),
    ],
)
def test_nodata_however_it_is_written(tmp_path, text, value):
    values = np.where(LEFT, np.float32(value), BYTES[..., 0])
    path = tiff(tmp_path / "a.tif", values, extratags=map_tags(nodata=text))
    assert np.array_equal(excluded(path), LEFT)


def test_nodata_in_a_palette_is_an_index(tmp_path):
    values = np.where(LEFT, 7, BYTES[..., 0] | 8)
    path = tiff(tmp_path / "a.tif", values, colormap=GREEN_LUT, extratags=map_tags(nodata="7"))
    assert np.array_equal(excluded(path), LEFT)


def test_the_mask_inside_lerc(tmp_path):
    strip = bytes(imagecodecs.lerc_encode(BYTES[..., 0].astype("f4"), masks=~LEFT, version=4))
    options = {"shape": (48, 64), "dtype": "f4", "compression": "lerc", "rowsperstrip": 48}
    assert np.array_equal(excluded(tiff(tmp_path / "a.tif", iter([strip]), **options)), LEFT)


def test_a_mask_in_a_file_of_its_own(tmp_path):
    path = tiff(tmp_path / "a.tif", BYTES)
    tiff(tmp_path / "a.tif.msk", ~LEFT * np.uint8(255))
    assert np.array_equal(excluded(path), LEFT)
    tiff(tmp_path / "a.tif.msk", BYTES[:9, :9, 0])
    with pytest.raises(SegmentError, match=r"a\.tif\.msk .* size"):
        raster(path)


def test_a_maps_fourth_band_is_alpha_only_if_it_looks_so(tmp_path):
    def n_bands(fourth, tags, **reading):
        data = tiff_bytes(np.dstack([BYTES, fourth]), extrasamples=[2], extratags=tags)
        return raster(written(tmp_path / "a.tif", data), **reading).values.shape[-1]

    infrared, collar = BYTES[..., 0], ~LEFT * np.uint8(255)
    assert n_bands(infrared, map_tags()) == n_bands(collar, map_tags(), alpha=False) == 4
    assert n_bands(collar, map_tags()) == n_bands(infrared, map_tags(), alpha=True) == 3
    assert n_bands(infrared, []) == 3


def test_names():
    assert all(map(is_image_name, ["a.JP2", "a.j2k", "a.nii", "a.b.NII.gz", "a.ome.tif"]))
    assert not any(map(is_image_name, ["a.gz", "a.tif.msk", "a.tfw", "png"]))
    assert [stem_of(name) for name in ("a.b.NII.GZ", "a.nii", "a.b.png")] == ["a.b", "a", "a.b"]


def test_lerc_as_gdal_writes_it(data):
    for name in "nan_lerc_cog.tif", "rgba_lerc.tif":
        assert excluded(data / "misread" / name).sum() == 30_000
