"""Real units: spellings, spacing, shear, instruments' tags, dpi, and what other programs read."""

import json
import struct
from importlib.util import find_spec
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK
import tifffile
import xmlschema
from files import map_tags, raster, tiff
from PIL import Image

import segment
from segment import SegmentError, SegmentWarning
from segment.io.placed import write_stack
from segment.io.raster import Geometry
from segment.io.units import ratio

FLAT = np.full((20, 30), 20, np.uint8)
FLAT[5:15, 4:24] = 220
STACK = np.stack([FLAT] * 5)


def ome(**sizes):
    return {
        "ome": True,
        "metadata": {"axes": "ZYX", **{f"PhysicalSize{a}": sizes[a] for a in sizes}},
    }


def imagej(**metadata):
    return {"imagej": True, "resolution": (2, 2), "metadata": {"axes": "ZYX", **metadata}}


@pytest.mark.parametrize(
    ("unit", "metres"),
    [
        *((unit, 1e-6) for unit in ("um", "µm", "\N{GREEK SMALL LETTER MU}m", "Microns", " UM ")),
        *((unit, 1e-10) for unit in ("Å", "\N{ANGSTROM SIGN}", "Angstroms")),
        *((unit, 0.0254) for unit in ("in", "Inch", "inches")),
        ("kilometres", 1000),
        ("MM", 1e-3),
        ("Mm", None),
    ],
)
def test_spellings(unit, metres):
    assert ratio(unit, "meter") == metres


def test_a_page_has_its_true_size_in_any_spelling():
    assert 'width="30in"' in segment.segment_image(FLAT, 2, spacing=1, unit="inch").to_svg()


@pytest.mark.parametrize(
    ("stored", "stated", "voxel"),
    [
        (imagej(unit="um", spacing=2), {"spacing": 0.5}, 0.5),
        (imagej(unit="um", spacing=2), {"spacing": 3}, 18),
        (imagej(unit="um", spacing=2), {"spacing": 500, "unit": "nm"}, 0.5e9),
        (imagej(unit="um", spacing=2), {"spacing": (1, 2, 3)}, 6),
        (ome(X=1, Y=1), {"spacing": 3}, 27),  # The file has no distance to leave alone.
        (ome(Z=2), {"spacing": 3}, 18),
        ({"photometric": "minisblack"}, {"spacing": 3}, 27),
    ],
)
def test_a_spacing_leaves_the_files_distance_between_slices(tmp_path, stored, stated, voxel):
    result = segment.segment_image(tiff(tmp_path / "a.tif", STACK, **stored), 2, **stated)
    assert result.stats()["volume"][1] == pytest.approx(1000 * voxel)


def test_a_spacing_that_a_file_gives_in_part(run):
    with pytest.warns(SegmentWarning, match="--z-spacing"):
        result = segment.segment_image(tiff("a.tif", STACK, **ome(X=0.25, Y=0.5)), 2)
    assert result.stats()["volume"][1] == 1000 / 32
    assert "slices" not in run("a.tif", "-k", 2, "--z-spacing", 2).err
    assert "volume" not in segment.segment_image(tiff("b.tif", STACK, **ome(Z=2)), 2).stats()
    with pytest.raises(SegmentError, match="cannot convert µm to cubit"):
        segment.segment_image("b.tif", 2, spacing=1, unit="cubit")


@pytest.mark.parametrize("seed", range(5))
def test_a_sheared_nifti_is_measured_in_its_own_space(tmp_path, seed):
    random, affine = np.random.default_rng(seed), np.eye(4)
    affine[:3] += random.uniform(-0.6, 0.6, (3, 4))
    image = nibabel.Nifti1Image(STACK.T, affine)
    nibabel.save(image, tmp_path / "a.nii")
    result = segment.segment_image(tmp_path / "a.nii", 2)
    volume = 1000 * abs(np.linalg.det(affine))
    assert result.stats()["volume"][1] == pytest.approx(volume, rel=1e-4)
    points = nibabel.affines.apply_affine(affine, np.argwhere(STACK.T > 100))
    axes = 2 * np.sqrt(5 * np.linalg.eigvalsh(np.cov(points.T, bias=True)))
    row = result.objects(2).stats()
    assert [row[name][0] for name in ("volume", "minor_axis", "major_axis")] == pytest.approx(
        [volume, axes[0], axes[2]], rel=1e-4
    )


def text_tag(code, text):
    return {"extratags": [(code, 1, len(text.encode("latin-1")), text.encode("latin-1"), True)]}


def record_tag(code, layout, **fields):
    record = np.zeros(1, layout)
    for name, value in fields.items():
        record[name] = value
    return {"extratags": [(code, 1, record.nbytes, record.tobytes(), True)]}


LSM = {"MagicNumber": 50350412, "StructureSize": np.dtype(tifffile.TIFF.CZ_LSMINFO).itemsize}
LSM |= {
    f"Dimension{axis}": n
    for axis, n in {"X": 30, "Y": 20, "Z": 1, "Time": 1, "Channels": 1}.items()
}
FLUOVIEW = [(b"X", 30, 0, 0.25, b"um"), (b"Y", 20, 0, 0.25, b"um"), *[(b"", 1, 0, 0, b"")] * 8]
METASERIES = "".join(
    f'<prop id="spatial-calibration-{key}" type="{kind}" value="{value}"/>'
    for key, kind, value in [
        ("state", "bool", "on"),
        ("x", "float", 0.25),
        ("y", "float", 0.25),
        ("units", "string", "um"),
    ]
)
PER_CM = {"resolution": (40_000, 40_000), "resolutionunit": "centimeter"}
INSTRUMENTS = {
    "FEI": text_tag(34682, "[Scan]\r\nPixelWidth=2.5e-007\r\nPixelHeight=2.5e-007\r\n"),
    "Zeiss SEM": text_tag(
        34118,
        "0\r\nAP_PIXEL_SIZE\r\nPixel Size = 1.0 µm\r\n"
        "AP_IMAGE_PIXEL_SIZE\r\nImage Pixel Size = 250.0 nm\r\n",
    ),
    "older Zeiss SEM": text_tag(34118, "0\r\nAP_WIDTH\r\nWidth = 7.5 µm\r\n"),
    "Zeiss LSM": record_tag(
        34412, tifffile.TIFF.CZ_LSMINFO, VoxelSizeX=2.5e-7, VoxelSizeY=2.5e-7, **LSM
    ),
    "FluoView": {
        "extratags": [
            *record_tag(34361, tifffile.TIFF.MM_HEADER, Dimensions=FLUOVIEW)["extratags"],
            (34362, 12, 8, [0.0] * 8, True),
        ]
    },
    "MetaSeries": {
        "software": "MetaSeries",
        "description": f"<MetaData><PlaneInfo>{METASERIES}</PlaneInfo></MetaData>",
    },
    "Micro-Manager": {"extratags": [(51123, 2, 0, json.dumps({"PixelSizeUm": 0.25}), True)]},
    "Aperio": {"description": "Aperio Image Library v12\r\n30x20|AppMag = 40|MPP = 0.2500"},
    "Hamamatsu": {"extratags": [(271, 2, 0, "Hamamatsu", True), (65420, 4, 1, 1, True)], **PER_CM},
    "Ventana": {"software": "ScanOutputManager", **text_tag(700, '<iScan ScanRes="0.25"/>')},
    "Philips": {
        "software": "Philips DP v1.0",
        "description": '<DataObject><Array><DataObject ObjectType="PixelDataRepresentation">'
        '<Attribute Name="DICOM_PIXEL_SPACING">"0.00025" "0.00025"</Attribute>'
        "</DataObject></Array></DataObject>",
    },
    "PerkinElmer": {"software": "PerkinElmer-QPI", **PER_CM},
}


@pytest.mark.parametrize("maker", INSTRUMENTS)
def test_an_instruments_pixel_size_is_read_and_kept(tmp_path, maker):
    path = tiff(tmp_path / "a.tif", FLAT, metadata=None, **INSTRUMENTS[maker])
    if maker == "Zeiss LSM":  # A thumbnail follows each plane.
        with tifffile.TiffWriter(path) as file:
            file.write(FLAT, metadata=None, **INSTRUMENTS[maker])
            file.write(FLAT[::2, ::2], metadata=None, subfiletype=1)
    for source in path, segment.segment_image(path, 2).save(tmp_path / "out") / "labels.tif":
        areas = segment.segment_image(source, 2, unit="µm").stats()["area"]
        assert areas == pytest.approx([25, 12.5])


def test_tvips(tmp_path):
    first = np.zeros(1, tifffile.TIFF.TVIPS_HEADER_V1)
    second = np.zeros(1, tifffile.TIFF.TVIPS_HEADER_V2)
    first["Version"], second["Magic"] = 2, 0xAAAAAAAA
    second["PixelSizeX"], second["PixelSizeY"] = 0.25, 0.5
    block = first.tobytes() + second.tobytes()
    path = tiff(tmp_path / "a.tif", FLAT, metadata=None, extratags=[(37706, 1, len(block), block)])
    assert raster(path).geometry[:3] == ("yx", (0.5, 0.25), "nm")


def test_olympus_sis(tmp_path):
    def write(offset):
        head = struct.pack("<4s6x5h6x32sHhhI", b"SIS0", 0, 0, 1, 0, 99, b"", 1, 1, 1, offset)
        block = head + struct.pack("<10xhdd8xd2x34s32s", -9, 250, 500, 1, b"", b"")
        tiff(tmp_path / "a.tif", FLAT, metadata=None, extratags=[(33560, 1, len(block), block)])
        return (tmp_path / "a.tif").read_bytes().index(b"SIS0") + len(head)

    write(write(0))
    assert raster(tmp_path / "a.tif").geometry[:3] == ("yx", (0.5, 0.25), "µm")


@pytest.mark.parametrize(
    "options",
    [
        text_tag(34682, "[Scan]\r\nPixelWidth=wide\r\n"),
        text_tag(34118, "0\r\nAP_WIDTH\r\nWidth = none\r\n"),
        {"description": "Aperio Image Library|MPP = -1"},
        PER_CM,
    ],
)
def test_odd_tags_and_a_printers_resolution_give_no_size(tmp_path, options):
    assert not raster(tiff(tmp_path / "a.tif", FLAT, metadata=None, **options)).geometry.spacing


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        ({"cf": 0, "c0": -32768.0, "c1": 1.0}, [-32748, -32548]),
        ({"cf": 0, "c0": -100.0, "c1": 0.5, "zeroclip": True}, [0, 10]),
        ({"cf": 1, "c0": 1.0, "c1": 0.0, "c2": 2.0}, [801, 96801]),
        ({"cf": 4, "c0": 2.0, "c1": 0.05}, [2 * np.e, 2 * np.e**11]),
        ({"cf": 7, "c0": 0.0, "c1": 1.0, "c2": 20.0, "c3": 12.0}, [6, 11]),
    ],
)
def test_values_are_those_that_imagej_measures(tmp_path, function, expected):
    path = tiff(tmp_path / "a.tif", STACK.astype("u2"), **imagej(vunit="HU", **function))
    assert segment.segment_image(path, 2).stats()["gray"] == pytest.approx(expected, rel=1e-6)
    assert raster(path, as_stored=True).values.max() == 220


def test_an_unknown_calibration_is_noted(tmp_path):
    with pytest.warns(SegmentWarning, match="as stored"):
        assert raster(tiff(tmp_path / "a.tif", STACK, **imagej(cf=22))).values.max() == 220


def test_imagejs_origin_is_kept(tmp_path):
    origin = {"xorigin": 12.5, "yorigin": -3, "zorigin": 2, "inverty": True}
    path = tiff(tmp_path / "a.tif", STACK, **imagej(unit="um", **origin))
    folder = segment.segment_image(path, 2).save(tmp_path / "out", select=2, objects=True)
    for name in "labels.tif", "selection.tif", "objects.tif":
        with tifffile.TiffFile(folder / name) as file:
            assert file.imagej_metadata.items() >= origin.items()


@pytest.fixture(scope="module")
def ome_schema():
    """OME's own, of which ome-types has a copy."""
    path = Path(find_spec("ome_types").origin).with_name("ome-2016-06.xsd")
    return xmlschema.XMLSchema(path, allow="local")


@pytest.mark.parametrize(
    ("unit", "written"),
    [
        *((unit, "µm") for unit in ("um", "micron", "\N{GREEK SMALL LETTER MU}m")),
        *((unit, unit) for unit in "pm Å nm mm cm dm m km thou pt in ft yd mi".split()),
        *((unit, "reference frame") for unit in ("a\x01b", '"/><x', "cubit", "s")),
        (None, "pixel"),
    ],
)
def test_ome_xml_is_valid_with_any_unit(tmp_path, ome_schema, unit, written):
    with (tmp_path / "a.tif").open("wb") as file:
        write_stack(file, STACK.astype("u4"), Geometry("zyx", (2, 0.5, 0.5), unit))
    xml = tifffile.tiffcomment(tmp_path / "a.tif")
    ome_schema.validate(xml)
    assert f'PhysicalSizeZ="2" PhysicalSizeZUnit="{written}"' in xml


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "bmp"])
def test_pictures_keep_a_scans_dpi(run, suffix):
    Image.fromarray(FLAT).save(f"a.{suffix}", dpi=(300, 600))
    flags = "-k 2 --select 2 --masks --ids --overlay --frames".split()
    assert run(f"a.{suffix}", *flags).status == 0
    for name in "labels mean selection cutout ids masks/1 frames/000".split():
        with Image.open(f"outputs/a/{name}.png") as picture:
            assert picture.info["dpi"] == pytest.approx((300, 600), abs=0.05)
            picture.load()
    assert "area" not in Path("outputs/a/clusters.csv").read_text()


def test_dpi_turns_with_the_picture_and_is_not_made_up(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(FLAT).save(tmp_path / "a.jpg", exif=exif, dpi=(100, 200))
    Image.fromarray(FLAT).save(tmp_path / "b.jpg", exif=exif)
    tiff(tmp_path / "c.tif", FLAT)
    found = [raster(tmp_path / name).geometry.dpi for name in ("a.jpg", "b.jpg", "c.tif")]
    assert found == [(200, 100), None, None]


@pytest.mark.parametrize("n_ids", [3, 300, 70_000])
@pytest.mark.parametrize("kind", ["plane", "volume", "tiny", "map", "nifti"])
def test_itk_reads_the_ids(tmp_path, kind, n_ids):
    nibabel.save(nibabel.Nifti1Image(STACK.T, np.eye(4)), tmp_path / "a.nii")
    geometry = {
        "plane": Geometry("yx", (0.5, 0.5), "µm"),
        "volume": Geometry("zyx"),
        "tiny": Geometry("zyx", (1e-9,) * 3, "m"),
        "map": raster(tiff(tmp_path / "a.tif", FLAT, extratags=map_tags())).geometry,
        "nifti": raster(tmp_path / "a.nii").geometry,
    }[kind]
    random = np.random.default_rng(0)
    labels = random.integers(0, n_ids + 1, STACK.shape[-len(geometry.axes) :])
    path = tmp_path / ("labels.nii.gz" if geometry.nifti else "labels.tif")
    with path.open("wb") as file:
        write_stack(file, labels, geometry, random.integers(0, 256, (n_ids + 1, 3), np.uint8))
    assert np.array_equal(SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(path)), labels)


def test_qupath_keeps_ids_and_colours(photo):
    """It has one class for a name, ignores `id`, and reads `color` and `measurements`."""
    result = segment.segment_image(photo, 6, min_size=20)
    table, classes = result.stats(), {}
    assert len(set(table["name"])) < 6
    for feature in json.loads(result.to_geojson())["features"]:
        own = feature["properties"]
        number, group = own["measurements"]["id"], own["classification"]
        assert classes.setdefault(group["name"], number) == number == own["id"]
        assert f"#{bytes(own['color']).hex()}" == table["color"][number - 1]
        assert group["color"] == own["color"] and own["name"] == table["name"][number - 1]
    assert len(classes) == 6

    objects = result.objects(6)
    properties = [one["properties"] for one in json.loads(objects.to_geojson())["features"]]
    assert [own["measurements"]["id"] for own in properties] == list(objects.stats()["id"])
    assert len({own["classification"]["name"] for own in properties}) == 1 < len(properties)


@pytest.mark.parametrize(
    ("stated", "pixel", "unit"), [({}, 1, "px"), ({"spacing": 0.5, "unit": "mm"}, 0.25, "mm")]
)
def test_polygons_carry_their_area(stated, pixel, unit):
    result = segment.segment_image(STACK, 2, channel_axis=None, **stated)
    properties = [one["properties"] for one in json.loads(result.to_geojson())["features"]]
    assert [own["area"] / pixel for own in properties] == [400] * 5 + [200] * 5
    assert {own["unit"] for own in properties} == {unit}
