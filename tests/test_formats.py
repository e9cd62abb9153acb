"""Image files as cameras, scanners and other programs write them."""

import struct
import sys
import zlib

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from pictures import BLUE, GREEN, RED, read, read_csv, save, stripes
from PIL import Image, ImageCms, ImageOps

from segment import SegmentError, SegmentWarning, segment_image
from segment.io.pictures import png

THREE = stripes(BLUE, RED, GREEN, width=16, height=16)
GEO_TAGS = [
    (33550, 12, 3, (30.0, 30.0, 0.0)),
    (33922, 12, 6, (0, 0, 0, 5e5, 4e6, 0)),
    (34737, 2, 0, "WGS 84|"),
]


def colors_of(source, k):
    return segment_image(source, k).stats()["color"].tolist()


def orientation_exif(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "avif", "gif", "bmp", "tif", "heic"])
def test_every_format(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    if suffix == "heic":
        pillow_heif.from_pillow(Image.fromarray(THREE)).save(path)
    else:
        save(path, THREE)
    assert segment_image(path, 3).labels[8, 8::16].tolist() == [1, 2, 3]


def test_heic_without_the_extra_says_how_to_get_it(tmp_path, monkeypatch):
    pillow_heif.from_pillow(Image.fromarray(THREE)).save(tmp_path / "a.heic")
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(SegmentError, match="pip install pillow-heif"):
        segment_image(tmp_path / "a.heic")


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "avif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_images_and_masks_are_turned_upright(tmp_path, photo, orientation, suffix):
    stored = photo[:20, :40]
    path = save(tmp_path / f"a.{suffix}", stored, exif=orientation_exif(orientation))
    mask = save(tmp_path / "mask.png", stored[..., 0] > 30, exif=orientation_exif(orientation))
    with Image.open(path) as image, Image.open(mask) as mask_image:
        assert np.array_equal(segment_image(image, 2).photo(), segment_image(path, 2).photo())
        expected, included = (
            np.asarray(ImageOps.exif_transpose(opened)) for opened in (image, mask_image)
        )
    result = segment_image(path, 2, mask=mask)
    assert result.labels.shape == ((40, 20) if orientation > 4 else (20, 40))
    assert np.array_equal(result.photo(), expected)
    assert np.array_equal(result.labels > 0, included)


def test_a_mask_saved_as_jpeg_has_no_specks(tmp_path, photo):
    disc = np.hypot(*(np.mgrid[:99, :141] - 50)) < 30
    labels = segment_image(photo, 2, mask=save(tmp_path / "mask.jpg", disc * np.uint8(255))).labels
    assert np.array_equal(labels > 0, disc)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize(
    "values", [(1000, 30000, 60000), [(4096, 4096, low) for low in (4096, 4150, 4300)]]
)
def test_sixteen_bits_are_kept(tmp_path, values, suffix):
    imagecodecs.imwrite(tmp_path / f"a.{suffix}", stripes(*values, dtype=np.uint16))
    stats = segment_image(tmp_path / f"a.{suffix}", 3).stats()
    assert (
        stats["blue" if np.ndim(values) == 2 else "gray"].tolist()
        == np.reshape(values, (3, -1))[:, -1].tolist()
    )


def test_ten_bit_avif_is_kept(tmp_path):
    image = stripes(200, 201, 400, dtype=np.uint16)
    (tmp_path / "a.avif").write_bytes(imagecodecs.avif_encode(image, level=100, bitspersample=10))
    means = segment_image(tmp_path / "a.avif", 3).stats()["gray"]
    assert means / 65535 * 1023 == pytest.approx([200, 201, 400], abs=0.1)


BANDS = stripes(range(6), range(10, 16), dtype=np.int16) - 3


@pytest.mark.parametrize(
    ("image", "options"),
    [
        (BANDS, {"photometric": "minisblack", "planarconfig": "contig"}),
        (
            np.moveaxis(BANDS, 2, 0),
            {"photometric": "minisblack", "planarconfig": "separate", "compression": "lzw"},
        ),
        (np.moveaxis(BANDS, 2, 0), {"imagej": True, "metadata": {"axes": "CYX"}}),
        (np.moveaxis(BANDS, 2, 0), {"ome": True, "metadata": {"axes": "CYX"}}),
        (BANDS.astype(float), {}),
    ],
)
def test_tiff_bands_however_they_are_stored(tmp_path, image, options):
    tifffile.imwrite(tmp_path / "a.tif", image, **options)
    assert segment_image(tmp_path / "a.tif", 2).stats()["band6"].tolist() == [2, 12]


@pytest.mark.parametrize(
    ("image", "options", "expected"),
    [
        (stripes(True, False, dtype=bool), {"photometric": "miniswhite"}, ["#000000", "#ffffff"]),
        (
            stripes(0, 1),
            {"colormap": np.pad([[0, 65535], [0, 0], [65535, 0]], ((0, 0), (0, 254))).astype("u2")},
            ["#0000ff", "#ff0000"],
        ),
        (
            stripes((0, 0, 0, 255), (0, 255, 255, 0)),
            {"photometric": "separated"},
            ["#000000", "#ff0000"],
        ),
        (
            stripes((0, 0, 0, 255), (128, 0, 0, 128)),
            {"photometric": "rgb", "extrasamples": ["assocalpha"]},
            ["#000000", "#ff0000"],
        ),
        (stripes((0, 0, 0), (255, 0, 0)), {"photometric": "cielab"}, ["#000000", "#ffffff"]),
    ],
)
def test_tiff_colours_are_as_they_look(tmp_path, image, options, expected):
    tifffile.imwrite(tmp_path / "a.tif", image, **options)
    result = segment_image(tmp_path / "a.tif", 2)
    assert result.labels[0, ::10].tolist() == [1, 2]
    assert result.stats()["color"].tolist() == expected


def test_cmyk_and_lab_from_pillow(tmp_path):
    Image.fromarray(stripes(RED)).convert("CMYK").save(tmp_path / "a.jpg", quality=100)
    assert colors_of(tmp_path / "a.jpg", 1) == ["#ff0000"]
    to_lab = ImageCms.buildTransform(
        ImageCms.createProfile("sRGB"), ImageCms.createProfile("LAB"), "RGB", "LAB"
    )
    lab = ImageCms.applyTransform(Image.fromarray(stripes((60, 160, 200))), to_lab)
    lab.save(tmp_path / "a.tif")
    for source in lab, tmp_path / "a.tif":
        assert segment_image(source, 1).centers[0] * 255 == pytest.approx([60, 160, 200], abs=3)


@pytest.mark.parametrize("suffix", ["png", "tif", "webp"])
def test_display_p3_is_reported_in_srgb(tmp_path, suffix):
    primaries = [0.68, 0.32, 1, 0.265, 0.69, 1, 0.15, 0.06, 1]
    profile = imagecodecs.cms_profile(
        "rgb", whitepoint=[0.3127, 0.329, 1], primaries=primaries, gamma=2.2
    )
    path = save(
        tmp_path / f"a.{suffix}", stripes((200, 100, 80)), icc_profile=profile, lossless=True
    )
    p3_to_srgb = np.array([[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]])
    expected = 1.055 * (p3_to_srgb @ (np.array([200, 100, 80]) / 255) ** 2.2) ** (1 / 2.4) - 0.055
    assert segment_image(path, 1).centers[0] == pytest.approx(expected, abs=1.5 / 255)


def test_a_grey_profile_is_honoured_and_a_damaged_one_is_named(tmp_path):
    path = save(
        tmp_path / "a.png", stripes(128), icc_profile=imagecodecs.cms_profile("gray", gamma=1.0)
    )
    assert colors_of(path, 1) == ["#bcbcbc"]
    with pytest.warns(SegmentWarning, match="profile is damaged"):
        assert colors_of(save(tmp_path / "b.tif", stripes(RED), icc_profile=b"RGB " * 50), 1) == [
            "#ff0000"
        ]


@pytest.mark.parametrize("suffix", ["gif", "png", "webp"])
def test_only_the_first_frame_is_used(tmp_path, suffix):
    more = {"save_all": True, "append_images": [Image.fromarray(stripes(BLUE))], "lossless": True}
    with pytest.warns(SegmentWarning, match="only the first"):
        assert colors_of(save(tmp_path / f"a.{suffix}", stripes(RED), **more), 1) == ["#ff0000"]


def test_previews_are_not_frames(tmp_path):
    save(
        tmp_path / "a.jpg",
        THREE,
        format="MPO",
        save_all=True,
        append_images=[Image.new("RGB", (8, 8))],
    )
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(THREE, metadata=None)
        file.write(THREE[::2, ::2], subfiletype=1, metadata=None)
    for name in "a.jpg", "a.tif":  # A notice would be an error here.
        assert segment_image(tmp_path / name, 3).labels.shape == (16, 48)


@pytest.mark.parametrize(
    ("nodata", "dtype"), [(0, np.uint8), (-9999, np.int16), (-3.4e38, np.float32)]
)
def test_geotiff_keeps_its_place_and_loses_its_nodata(run, nodata, dtype):
    image = stripes([nodata] * 3, (0, 0, 90), (99, 99, 99), dtype=dtype)
    tifffile.imwrite(
        "a.tif", image, photometric="rgb", extratags=[*GEO_TAGS, (42113, 2, 0, str(nodata))]
    )
    assert "120 pixels excluded" in run("a.tif", "-k", 2).err
    with tifffile.TiffFile("outputs/a/labels.tif") as file:
        assert file.asarray()[0, ::10].tolist() == [0, 1, 2]
        assert [file.pages[0].tags[tag[0]].value for tag in GEO_TAGS] == [
            tag[3] for tag in GEO_TAGS
        ]
        assert file.pages[0].nodata == 0


def png_claiming(width, height):
    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT" + zlib.compress(b"\0")) + chunk(b"IEND")


def test_a_huge_header_is_refused_by_our_limit_alone(run, tmp_path):
    limit = Image.MAX_IMAGE_PIXELS
    (tmp_path / "a.png").write_bytes(png_claiming(100_000, 100_000))
    tifffile.imwrite("a.tif", stripes(1))
    with tifffile.TiffFile("a.tif", mode="r+") as file:
        for tag in "ImageWidth", "ImageLength":
            file.pages[0].tags[tag].overwrite(100_000)
    for name in "a.png", "a.tif":
        assert "limit of 500,000,000 pixels; raise it with --max-pixels" in run(name).error
    assert "limit of 100 pixels" in run(save("b.png", stripes(1)), "--max-pixels", 100).error
    assert limit == Image.MAX_IMAGE_PIXELS


def test_an_image_past_pillows_own_limit_just_works(tmp_path, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 300_000)
    image = np.tile(THREE, (60, 20, 1))
    assert segment_image(save(tmp_path / "a.jpg", image), 3).labels.shape == (960, 960)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "avif", "gif", "bmp", "tif"])
@pytest.mark.parametrize("share", [0, 0.01, 0.6])
def test_a_cut_off_file_is_an_error_not_a_result(run, tmp_path, photo, suffix, share):
    path = save(tmp_path / f"a.{suffix}", photo)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    finished = run(path.name)
    assert finished.status == 1
    assert f"a.{suffix}: " in finished.error
    assert not (tmp_path / "outputs").exists()


def test_every_real_file_segments(run, data):
    finished = run(data / "formats", "-k", 4)
    assert finished.status == 0
    files = [path for path in (data / "formats").glob("*/*") if path.name != "LICENSE"]
    assert len({row["input"] for row in read_csv("outputs/summary.csv")}) == len(files) > 100
    first, *others = (
        read(f"outputs/formats/exif-orientation/Landscape_{n}/labels.png") for n in range(1, 9)
    )
    for other in others:  # Each shows its own number, and was compressed on its own.
        assert (other == first).mean() > 0.95


@pytest.mark.filterwarnings("ignore:made")
def test_eight_bit_pngsuite_is_pillows_pixels_with_their_gamma(data):
    paths = sorted((data / "formats/pngsuite").glob("bas?[023]?0?.png"))
    assert len(paths) == 18
    for path in paths:
        light = read(path, "RGB") / 255  # They all have a gamma of 1.
        shown = np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
        assert np.abs(segment_image(path, 2).photo() - 255 * shown).max() < 1.5, path.name


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("shape", [(1, 1), (5, 1, 3), (1, 7, 4), (9, 8), (800, 700, 3)])
def test_libpng_reads_back_what_we_write(shape, dtype):
    image = np.random.default_rng(0).integers(np.iinfo(dtype).max, size=shape, dtype=dtype)
    assert np.array_equal(imagecodecs.png_decode(png(image[::-1])), image[::-1])
