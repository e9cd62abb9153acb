"""Stacks and maps: reading their axes and geometry, and writing files that lie over them."""

import gzip
import io
import itertools
import struct
import tracemalloc

import imagecodecs
import nibabel
import numpy as np
import pytest
import tifffile
from files import map_tags, raster, tiff, written
from pictures import save

from segment import SegmentError, SegmentWarning
from segment.io.placed import placed_labels, stack_suffix, write_stack
from segment.io.raster import Geometry

RANDOM = np.random.default_rng(0)
TZYXC = RANDOM.integers(0, 4000, (2, 5, 34, 40, 3), np.uint16)
ZYX = TZYXC[0, ..., 0].copy()
FLAT = ZYX[0].astype(np.uint8)
PALETTE = RANDOM.integers(0, 256, (70_000, 3), np.uint8)
AFFINE = np.array([[0, -0.7, 0, 90], [0.5, 0, 0, -12], [0, 0, 3, 7], [0, 0, 0, 1]])


def saved(folder, files):
    folder.mkdir(exist_ok=True)
    for name, write in files.items():
        with (folder / name).open("wb") as file:
            write(file)
    return folder / next(iter(files))


def labels_for(folder, source):
    labels = (source.values[..., 0] % 4).astype(np.uint8)
    path = saved(folder / "out", placed_labels(labels, source.geometry, PALETTE[:4]))
    back = raster(path, as_stored=True)
    assert np.array_equal(back.values[..., 0], labels)
    assert back.geometry == source.geometry
    return path


@pytest.mark.parametrize(
    ("axes", "options"),
    [
        *(("".join(order) + "YX", {"ome": True}) for order in itertools.permutations("TZC")),
        ("TZCYX", {"imagej": True}),
        ("TZCYX", {"imagej": True, "truncate": True, "byteorder": ">"}),
        ("XYZTC", {"compression": "zlib"}),
    ],
)
def test_axes_in_any_order(tmp_path, axes, options):
    stored = TZYXC.transpose(["TZYXC".index(axis) for axis in axes])
    options = options | {"photometric": "minisblack", "metadata": {"axes": axes}}
    read = raster(tiff(tmp_path / "a.tif", stored, **options))
    assert np.array_equal(read.values, TZYXC)
    assert read.geometry == Geometry("tzyx")


@pytest.mark.parametrize("metadata", [None, {}])
def test_plain_pages_are_slices(tmp_path, metadata):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        for number, plane in enumerate(ZYX):
            file.write(plane, metadata=metadata, compression="zlib" if number % 2 else None)
    for path in tmp_path / "a.tif", tiff(tmp_path / "b.tif", ZYX[None], metadata=metadata):
        assert np.array_equal(raster(path).values[..., 0], ZYX)
        assert raster(path).geometry.axes == "zyx"


def test_pages_of_unequal_size_are_no_stack(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        for plane in ZYX[0], ZYX[1, :30], ZYX[2]:
            file.write(plane, metadata=None)
    with pytest.warns(SegmentWarning, match="only the first"):
        assert np.array_equal(raster(tmp_path / "a.tif").values[..., 0], ZYX[0])


@pytest.mark.parametrize(
    ("stored", "axis", "axes"),
    [
        (ZYX, 0, "yx"),
        (ZYX, -1, "yx"),
        (ZYX[:4], None, "zyx"),
        (ZYX.T[..., :2], None, "zyx"),
        (TZYXC[..., 0], 0, "zyx"),
        (TZYXC[..., 0], 1, "zyx"),
        (TZYXC[..., 0], None, "tzyx"),
    ],
)
def test_channel_axis_settles_what_pages_are(tmp_path, stored, axis, axes):
    options = {"photometric": "rgb", "planarconfig": "separate"} if len(stored) == 4 else {}
    read = raster(tiff(tmp_path / "a.tif", stored, **options), channel_axis=axis)
    expected = stored[..., None] if axis is None else np.moveaxis(stored, axis, -1)
    assert np.array_equal(read.values, expected)
    assert read.geometry.axes == axes


def test_unclear_axes_are_asked_about(tmp_path):
    path = tiff(tmp_path / "a.tif", TZYXC[..., 0])
    for axis in "auto", 4:
        with pytest.raises(SegmentError, match="channel_axis"):
            raster(path, channel_axis=axis)


def test_a_turned_stack_with_alpha(tmp_path):
    stored = TZYXC[0][..., [0, 1, 2, 0]]
    options = {"photometric": "rgb", "extrasamples": [2], "extratags": [(274, 3, 1, 6)]}
    read = raster(tiff(tmp_path / "a.tif", stored, **options))
    assert np.array_equal(read.values, np.rot90(stored, -1, (1, 2))[..., :3])
    assert np.array_equal(read.alpha, read.values[..., 0])


def imagej(**metadata):
    return {"imagej": True, "resolution": (4, 2), "metadata": {"axes": "ZYX"} | metadata}


def ome(**metadata):
    sizes = {"PhysicalSizeX": 0.25, "PhysicalSizeY": 0.5}
    return {"ome": True, "metadata": {"axes": "ZYX"} | sizes | metadata}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (imagej(unit="micron", spacing=3), Geometry("zyx", (3, 0.5, 0.25), "µm")),
        (imagej(unit="\\u00B5m", zunit="nm", spacing=300), Geometry("zyx", (0.3, 0.5, 0.25), "µm")),
        (imagej(unit="mm"), Geometry("zyx", (1, 0.5, 0.25), "mm")),
        (imagej(spacing=3), Geometry("zyx", (3, 0.5, 0.25))),
        (
            imagej(axes="TYX", unit="um", finterval=2, tunit="min"),
            Geometry("tyx", (0.5, 0.25), "µm", interval=120),
        ),
        (ome(PhysicalSizeZ=2, PhysicalSizeZUnit="mm"), Geometry("zyx", (2000, 0.5, 0.25), "µm")),
        (
            ome(axes="TYX", TimeIncrement=40, TimeIncrementUnit="ms"),
            Geometry("tyx", (0.5, 0.25), "µm", interval=0.04),
        ),
        (ome(axes="CYX"), Geometry("yx", (0.5, 0.25), "µm")),
    ],
)
def test_spacing_comes_from_the_file(tmp_path, options, expected):
    source = raster(tiff(tmp_path / "a.tif", ZYX, **options))
    assert source.geometry == expected
    labels_for(tmp_path, source)


@pytest.mark.parametrize(
    ("name", "beside"), [("a.tif", "a.tfw"), ("a.jpg", "a.JGW"), ("a.jp2", "a.wld")]
)
@pytest.mark.parametrize("shear", [0, 0.25])
def test_a_world_file_places_the_labels(tmp_path, name, beside, shear):
    numbers = [2, shear, 2 * shear, -4, 501, 898]
    (tmp_path / beside).write_text("\r\n".join(map(str, numbers)))
    path = labels_for(tmp_path, raster(save(tmp_path / name, FLAT)))
    assert np.loadtxt(path.with_suffix(".wld")).tolist() == numbers
    with tifffile.TiffFile(path) as file:
        tags = file.pages[0].tags
        if shear:
            assert tags[34264].value[:8] == (2, 0.5, 0, 499.75, 0.25, -4, 0, 899.875)
        else:
            assert (tags[33550].value[:2], tags[33922].value[3:5]) == ((2, 4), (500, 900))


def test_a_jpeg_2000_map_keeps_its_place(tmp_path):
    inner = tiff(io.BytesIO(), FLAT[:1, :1], extratags=map_tags()).getvalue()
    box = b"uuid" + bytes.fromhex("b14bf8bd083d4b43a5ae8cd7d5a6ce03") + inner
    data = (
        imagecodecs.jpeg2k_encode(FLAT, codecformat="jp2") + struct.pack(">I", len(box) + 4) + box
    )
    source = raster(written(tmp_path / "a.jp2", data))
    assert source.geometry.spacing == (20.008, 10.004)  # UTM's scale is 0.9996 there.
    labels_for(tmp_path, source)


def test_a_photo_has_no_placed_labels(tmp_path):
    geometry = raster(save(tmp_path / "a.tif", FLAT, dpi=(300, 300))).geometry
    assert placed_labels(FLAT, geometry, PALETTE[:256]) == {}


@pytest.mark.parametrize("n_ids", [3, 300, 69_999])
@pytest.mark.parametrize(
    ("shape", "geometry"),
    [
        ((3, 4), Geometry("yx", (0.325, 0.65), "Å")),
        ((3, 4, 3), Geometry("zyx")),
        ((4, 1, 4), Geometry("zyx", (3e-10, 1e-10, 2e-10), "m")),
        ((3, 5, 1), Geometry("tyx", interval=0.5)),
        ((2, 3, 4, 5), Geometry("tzyx", (2.5, 0.1, 0.3), "µm", interval=30)),
    ],
)
def test_labels_read_back_with_their_geometry(tmp_path, shape, geometry, n_ids):
    labels = RANDOM.integers(0, n_ids + 1, shape, np.int32)
    path = saved(tmp_path, placed_labels(labels, geometry, PALETTE[: n_ids + 1]))
    assert np.array_equal(tifffile.imread(path).squeeze(), labels.squeeze())
    back = raster(path, as_stored=True)
    assert np.array_equal(back.values[..., 0], labels)
    assert back.geometry == geometry


def test_labels_are_a_calibrated_imagej_hyperstack(tmp_path):
    geometry = Geometry("tzyx", (3, 0.5, 0.25), "µm", interval=7)
    path = saved(tmp_path, placed_labels(TZYXC[..., 0] % 4, geometry, PALETTE[:4]))
    with tifffile.TiffFile(path) as file:
        wanted = {"frames": 2, "slices": 5, "spacing": 3, "unit": "micron", "finterval": 7}
        assert file.imagej_metadata.items() >= wanted.items()
        assert file.pages[0].resolution == (4, 2)
        assert np.array_equal(file.pages[0].colormap.T[:4] >> 8, PALETTE[:4])


def nifti(path, values, kind=nibabel.Nifti1Image, **fields):
    image = kind(values.T, AFFINE)
    image.set_qform(AFFINE, "scanner")
    image.header.set_xyzt_units("mm", "msec")
    image.header["descrip"] = "Jane Doe"
    image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"Jane Doe"))
    for field, value in fields.items():
        image.header[field] = value
    nibabel.save(image, path)
    return path


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
@pytest.mark.parametrize(
    ("values", "axes"),
    [(ZYX, "zyx"), (TZYXC[..., 0], "tzyx"), (ZYX[:, None], "tyx"), (ZYX[:1], "yx")],
)
def test_nifti_keeps_its_affine_and_nothing_personal(tmp_path, kind, name, values, axes):
    source = raster(nifti(tmp_path / name, values, kind))
    assert source.values.dtype == np.uint16
    assert np.array_equal(source.values[..., 0], values.squeeze())
    assert source.geometry[:3] == (axes, (3, 0.7, 0.5)[-2 - ("z" in axes) :], "mm")
    assert source.geometry.interval == (0.001 if "t" in axes else None)
    path = labels_for(tmp_path, source)
    original, labels = nibabel.load(tmp_path / name), nibabel.load(path)
    assert np.array_equal(labels.dataobj, values.T % 4)
    assert np.array_equal(labels.affine, original.affine)
    assert np.array_equal(labels.get_qform(), original.get_qform())
    for field in "qform_code", "sform_code", "xyzt_units":
        assert labels.header[field] == original.header[field]
    assert b"Jane" not in gzip.decompress(path.read_bytes())


def test_nifti_that_is_scaled_big_endian_or_in_colour(tmp_path):
    image = nibabel.Nifti1Image(ZYX.T, AFFINE, nibabel.Nifti1Header(endianness=">"), dtype="i2")
    image.header.set_slope_inter(0.5, -1024)
    nibabel.save(image, tmp_path / "a.nii")
    source = raster(tmp_path / "a.nii")
    assert np.array_equal(source.values[..., 0], ZYX / 2 - 1024)
    labels_for(tmp_path, source._replace(values=ZYX[..., None]))
    colors = TZYXC[0].astype(np.uint8)
    records = colors.view([(name, "u1") for name in "RGB"])[..., 0]
    assert np.array_equal(raster(nifti(tmp_path / "b.nii", records)).values, colors)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
def test_a_cut_off_nifti_is_refused(tmp_path, name):
    path = nifti(tmp_path / name, ZYX)
    with pytest.raises(SegmentError, match="truncated"):
        raster(written(path, path.read_bytes()[:-5]))


@pytest.mark.parametrize(
    "make",
    [
        lambda folder: tiff(folder / "a.tif", ZYX, **imagej(unit="nm")),
        lambda folder: tiff(folder / "a.tif", FLAT, extratags=map_tags()),
        lambda folder: save(folder / "a.png", FLAT),
        lambda folder: nifti(folder / "a.nii", ZYX),
    ],
)
def test_masks_and_probabilities_have_the_same_geometry(tmp_path, make):
    source = raster(make(tmp_path))
    mask = source.values[..., 0] % 2 == 0
    chances = RANDOM.random((*mask.shape, 3), np.float32)
    for values, expected in (mask, mask[..., None] * 255), (chances, chances):
        with (path := tmp_path / f"out{stack_suffix(source.geometry)}").open("wb") as file:
            write_stack(file, values, source.geometry)
        assert np.array_equal(raster(path).values, expected)
        assert (raster(path).geometry.spacing, raster(path).nodata) == (
            source.geometry.spacing,
            None,
        )
        assert raster(path).geometry[:5] == source.geometry[:5]


@pytest.fixture
def slices(tmp_path):
    for number, plane in zip((1, 2, "09", 10, 100), ZYX, strict=True):
        save(tmp_path / f"slices/z{number}.png", plane)
    for name in ".z3.png", "notes.txt", "more.png/z4.png":
        save(tmp_path / "slices" / name, FLAT, format="PNG")
    return tmp_path / "slices"


def test_a_folder_of_slices_is_in_natural_order(slices):
    assert np.array_equal(raster(slices).values[..., 0], ZYX)
    assert raster(slices).geometry == Geometry("zyx")


@pytest.mark.parametrize("odd", [ZYX[0, 1:], TZYXC[0, 0], FLAT, ZYX])
def test_a_slice_that_does_not_fit_is_named(slices, odd):
    tiff(slices / "z5.tif", odd)
    with pytest.raises(SegmentError, match=r"z5\.tif is"):
        raster(slices)


def test_slices_may_have_alpha(tmp_path):
    save(tmp_path / "1.png", FLAT)
    save(tmp_path / "2.png", np.dstack([FLAT, FLAT]))
    assert np.array_equal(raster(tmp_path).alpha, [np.full_like(FLAT, 255), FLAT])


def test_the_limit_counts_voxels(tmp_path, slices):
    for path in slices, tiff(tmp_path / "a.tif", ZYX), nifti(tmp_path / "a.nii.gz", ZYX):
        raster(path, ZYX.size)
        with pytest.raises(SegmentError, match="40×34×5 pixels is over the limit"):
            raster(path, ZYX.size - 1)


def test_a_volume_is_never_held_twice(tmp_path):
    volume = np.tile(ZYX, (20, 6, 6))
    for path in (
        tiff(tmp_path / "a.tif", volume, byteorder=">", **imagej()),
        tiff(tmp_path / "b.tif", volume, compression="zlib"),
        nifti(tmp_path / "a.nii.gz", volume),
    ):
        tracemalloc.start()
        source = raster(path)
        with (tmp_path / "out").open("wb") as file:
            write_stack(file, source.values, source.geometry)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert source.values.flags.c_contiguous
        assert peak < 1.3 * volume.nbytes, path.name


def test_real_volumes(data):
    for name, axes, shape in (
        ("4D-series.ome.tif", "tzyx", (7, 5, 167, 439, 1)),
        ("multi-channel-z-series.ome.tif", "zyx", (5, 167, 439, 3)),
        ("time-series.ome.tif", "tyx", (7, 167, 439, 1)),
        ("nuclei-3d.tif", "zyx", (31, 61, 57, 1)),
        ("icbm152-t1.nii.gz", "zyx", (189, 233, 197, 1)),
    ):
        read = raster(data / "volumes" / name)
        assert (read.geometry.axes, read.values.shape) == (axes, shape)
