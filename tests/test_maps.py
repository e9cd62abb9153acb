"""Maps: GDAL's position and nodata, geodesic areas, and files that try to lead elsewhere."""

import http.server
import json
import os
import re
import subprocess
import sys
import threading
from pathlib import Path
from xml.sax.saxutils import escape

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from files import map_tags, raster, tiff
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pyproj import CRS, Geod, Transformer
from rasterio import Affine
from rasterio.control import GroundControlPoint

import segment
from segment import SegmentError, SegmentWarning

pytestmark = pytest.mark.filterwarnings(
    "ignore::rasterio.errors.NotGeoreferencedWarning", "ignore:Use `@` matmul"
)

WGS84 = Geod(ellps="WGS84")
BLOCKS = np.full((40, 60), 20, np.uint8)
BLOCKS[2:12, 10:30] = BLOCKS[28:38, 35:55] = 220
BOXES = (10, 2, 30, 12), (35, 28, 55, 38)
UTM = Affine(30, 0, 5e5, 0, -30, 55e5)
STORAGES = "tags", "world", "aux.xml", "png", "jp2"
SHIFTED = "+proj=tmerc +lon_0=-2.5 +datum=OSGB36 +units=ft"  # PROJ would fetch its grid.
PLACES = {  # A longitude and latitude at which each CRS is used
    "EPSG:4326": (-0.8, 68),
    "EPSG:4269": (-100, 40),
    "EPSG:4807": (2.5, 47),  # In grads
    "EPSG:32633": (17, 50),
    "EPSG:32633+5773": (17, 50),
    "EPSG:32601": (-179.99, 60),
    "EPSG:3857": (10, -70),
    "EPSG:4087": (10, 60),
    "EPSG:27700": (-2, 53),
    "EPSG:2263": (-74, 40.7),  # A state plane in US survey feet
    "EPSG:31467": (9, 50),  # Northing first
    "EPSG:3031": (0, -89.99),
    "EPSG:8857": (120, 45),
    "ESRI:54009": (100, 55),
    SHIFTED: (-2, 53),
    "+proj=sinu +R=6371007.181": (130, 60),
    "+proj=eqearth +lon_0=150 +datum=WGS84": (120, 45),
    "+proj=merc +lat_ts=30 +datum=WGS84 +units=km": (10, 55),
    "+proj=tmerc +lon_0=11 +ellps=bessel +towgs84=598,73,418 +units=ft": (12, 48),
}


def write_map(path, crs, transform, values=BLOCKS, driver="GTiff", **options):
    height, width = values.shape[-2:]
    bands = values.reshape(-1, height, width)
    profile = driver, width, height, len(bands), crs, transform, values.dtype
    with rasterio.open(path, "w", *profile, **options) as file:
        file.write(bands)
    return path


def write_pam(path, content):
    Path(f"{path}.aux.xml").write_text(f"<PAMDataset>{content}</PAMDataset>")


def in_degrees(crs, points):
    """Longitudes and latitudes on the CRS's own datum."""
    crs = CRS(crs).to_2d()
    crs = crs.source_crs if crs.is_bound else crs
    radians = crs.geodetic_crs.axis_info[0].unit_conversion_factor
    inverse = Transformer.from_crs(crs, crs.geodetic_crs, always_xy=True)
    return np.degrees(np.multiply(inverse.transform(*np.transpose(points)), radians))


def geodesic(crs, transform, box):
    """The area and perimeter of a box of pixels, by Karney's method."""
    ring = shapely.box(*box).exterior.segmentize(0.25).coords
    degrees = in_degrees(crs, [transform * point for point in ring])
    area, perimeter = CRS(crs).get_geod().polygon_area_perimeter(*degrees)
    return abs(area), perimeter


def random_map(folder, crs, seed, storage):
    random = np.random.default_rng(seed)
    x, y = Transformer.from_crs(4326, CRS(crs).to_2d(), always_xy=True).transform(*PLACES[crs])
    per_metre = 1 / CRS(crs).axis_info[0].unit_conversion_factor
    size = 10 ** random.uniform(-1, 3.5) * per_metre / (6.4e6 if CRS(crs).is_geographic else 1)
    transform = Affine.translation(x, y) * Affine.scale(size, size * random.choice([-1, -2, 1]))
    if random.random() < 0.5:
        transform *= Affine.rotation(random.uniform(0, 360)) * Affine.shear(random.uniform(0, 40))
    if storage == "tags":
        return write_map(folder / "a.tif", crs, transform, geotiff_version="1.1")
    if storage == "jp2":
        boxes = {"geojp2": False} if crs == "EPSG:32633" else {"gmljp2": False}
        options = {"reversible": True, "quality": 100, **boxes}
        return write_map(folder / "a.jp2", crs, transform, driver="JP2OpenJPEG", **options)
    if storage == "png":
        return write_map(folder / "a.png", crs, transform, driver="PNG", worldfile=seed % 2 == 0)
    if storage == "world":
        path = write_map(folder / "a.tif", crs, None)
        a, b, _, d, e, _ = transform[:6]
        numbers = a, d, b, e, *(transform * (0.5, 0.5))
        (folder / "a.tfw").write_text("\n".join(map(repr, map(float, numbers))))
        return path
    path = write_map(folder / "a.tif", "EPSG:32610", UTM)  # The sidecar overrides this.
    numbers = ",".join(map(repr, map(float, transform.to_gdal())))
    srs = escape(rasterio.CRS.from_user_input(crs).to_wkt())
    write_pam(path, f"<SRS>{srs}</SRS><GeoTransform>{numbers}</GeoTransform>")
    return path


def assert_placed_as_by_gdal(path, out):
    """Checks polygons and labels against GDAL's reading, and areas against geodesics."""
    with rasterio.open(path) as file:
        crs, transform = file.crs.to_wkt(version="WKT2_2019"), file.transform
    result = segment.segment_image(path, 2)
    result.save(out, select=2, objects=True, geojson=True)
    features = json.loads((out / "outlines.geojson").read_text())["features"]
    named, objects = pyogrio.read_info(out / "outlines.geojson")["crs"], result.objects(2).stats()
    areas, perimeters = np.transpose([geodesic(crs, transform, box) for box in BOXES])
    for feature, box in zip(features, BOXES, strict=True):
        polygon = shapely.geometry.shape(feature["geometry"])
        pixels = [~transform * point for point in polygon.exterior.coords]
        assert shapely.Polygon(pixels).bounds == pytest.approx(box, abs=1e-4)
        assert polygon.exterior.is_ccw
    assert [one["properties"]["area"] for one in features] == pytest.approx(areas, rel=2e-4)
    assert objects["area"] == pytest.approx(areas, rel=2e-4)
    assert result.stats()["area"][1] == pytest.approx(areas.sum(), rel=2e-4)
    if np.linalg.cond(result.image.grid.basis) < 3:  # Longer pixels need larger objects.
        assert objects["perimeter"] == pytest.approx(perimeters, rel=0.06)
    with rasterio.open(out / "labels.tif") as file:
        assert np.allclose(file.transform, transform, rtol=1e-12, atol=0)
        assert file.nodata == 0 and file.colormap(1)[2][:3] == tuple(result.palette[2])
        corner = [transform * (60, 40)]
        for other in named, file.crs.to_wkt(version="WKT2_2019"):
            assert in_degrees(other, corner) == pytest.approx(in_degrees(crs, corner), abs=1e-8)


@given(
    st.sampled_from(list(PLACES)),
    st.integers(0, 2**32),
    st.sampled_from(STORAGES),
)
def test_maps_lie_where_gdal_puts_them_and_have_geodesic_areas(
    tmp_path_factory, crs, seed, storage
):
    folder = tmp_path_factory.mktemp("map")
    assert_placed_as_by_gdal(random_map(folder, crs, seed, storage), folder / "out")


@pytest.mark.parametrize(
    "tags",
    [
        map_tags({1024: 1, 3072: 32633, 3076: 9002}),  # A code in metres, with a unit of its own
        map_tags({1024: 1, 3072: 2222}),  # The unit is left to the code.
        map_tags({1024: 1, 1025: 2, 3072: 32633}),  # The tie point is a pixel's middle.
        map_tags(scale=(10.0, -20.0, 0.0)),
    ],
)
def test_odd_tags_mean_what_they_do_to_gdal(tmp_path, tags):
    assert_placed_as_by_gdal(tiff(tmp_path / "a.tif", BLOCKS, extratags=tags), tmp_path / "out")


def test_a_name_that_is_not_utf8_is_read_and_kept(tmp_path):
    name = "Gauß-Krüger|".encode("latin-1")
    path = tiff(tmp_path / "a.tif", BLOCKS, extratags=[*map_tags(), (34737, 2, 0, name)])
    result = segment.segment_image(path, 2)
    assert "EPSG::32633" in result.to_geojson()
    assert name in (result.save(tmp_path / "out") / "labels.tif").read_bytes()


@pytest.mark.parametrize(
    ("crs", "bounds", "error"),
    [("EPSG:4326", (180, 90), 1e-4), ("ESRI:54009", (18.1e6, 9.05e6), 0.01)],
)
def test_a_map_of_the_world_adds_up_to_the_earth(tmp_path, crs, bounds, error):
    values = np.repeat(np.uint8([20, 220]), 300 * 1200).reshape(600, 1200)
    x, y = bounds
    path = write_map(tmp_path / "a.tif", crs, Affine(x / 600, 0, -x, 0, -y / 300, y), values)
    areas = segment.segment_image(path, 2, unit="km").stats()["area"]
    assert areas == pytest.approx([510_065_622 / 2] * 2, rel=error)


def test_areas_at_the_horizon_are_not_interpolated(tmp_path):
    values = np.zeros((600, 600), np.uint8)
    values[290:310, 590:595] = 200
    crs, transform = "+proj=ortho +R=6e6", Affine(20_300, 0, -609e4, 0, -20_300, 609e4)
    area = segment.segment_image(write_map(tmp_path / "a.tif", crs, transform, values), 2).stats()
    assert area["area"][1] == pytest.approx(geodesic(crs, transform, (590, 290, 595, 310))[0], 0.03)


def test_each_object_is_measured_at_its_own_latitude(run):
    transform = Affine(0.25, 0, 0, 0, -0.25, 75)
    write_map("a.tif", "EPSG:4326", transform)
    north, south = (geodesic("EPSG:4326", transform, box)[0] / 1e6 for box in BOXES)
    result = segment.segment_image("a.tif", 2, unit="km")
    widths = [WGS84.inv(0, y, 5, y)[2] / 1000 for y in (73.25, 66.75)]
    assert result.objects(2).stats()["width"] == pytest.approx(widths, rel=0.002)
    between = np.sqrt(2 * (north + south) / np.pi)
    larger = result.objects(2, diameter=(between, 1e4)).stats()["area"]
    assert larger == pytest.approx([south], rel=1e-4)
    report = json.loads(run("a.tif", "-k", 2, "--select", 2, "--unit", "km", "--json").out)
    assert report["selected"]["area"] == pytest.approx(north + south, rel=1e-4)


def test_a_selection_lies_on_its_map_and_its_area_is_in_plain_digits(run):
    place = Affine(1000, 0, 500_000, 0, -1000, 4_000_000)
    write_map(Path("scene.tif"), "EPSG:32633", place)
    assert re.search(r", \d+(,\d{3})+ m²", run("scene.tif", "-k", 2, "--select", 1).out)
    with rasterio.open("outputs/scene/selection.tif") as file:
        assert (file.crs, file.transform) == ("EPSG:32633", place)
        assert np.array_equal(file.read(1), Image.open("outputs/scene/selection.png"))


def test_a_spacing_overrides_the_ground_with_a_notice_if_it_differs(tmp_path):
    path = write_map(tmp_path / "a.tif", "EPSG:4326", Affine(1e-4, 0, -0.8, 0, -1e-4, 45))
    with pytest.warns(SegmentWarning, match=r"100 m², but on the ground it covers 87\.6"):
        assert segment.segment_image(path, 2, spacing=10).stats()["area"][1] == 40_000
    path = write_map(tmp_path / "b.tif", "EPSG:32633", UTM)
    assert segment.segment_image(path, 2, spacing=30).stats()["area"][1] == 360_000


def test_maps_with_no_size_on_the_ground_say_so(tmp_path):
    with pytest.warns(SegmentWarning, match="sizes are in pixels"):
        result = segment.segment_image(write_map(tmp_path / "a.tif", "EPSG:4326", UTM), 2)
    assert "area" not in result.stats()
    site = write_map(tmp_path / "b.tif", 'LOCAL_CS["site",UNIT["foot",0.3048]]', UTM)
    with pytest.warns(SegmentWarning, match="its own grid"):
        assert segment.segment_image(site, 2, unit="ft").stats()["area"][1] == pytest.approx(360e3)


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_a_map_that_is_turned_upright_stays_in_its_place(tmp_path, name, orientation):
    def polygons(orientation):
        exif = Image.Exif()
        exif[0x0112] = orientation
        Image.fromarray(BLOCKS).save(tmp_path / name, exif=exif)
        text = segment.segment_image(tmp_path / name, 2).objects(2).to_geojson()
        return shapely.union_all(shapely.from_geojson(text))

    write_pam(tmp_path / name, "<SRS>EPSG:32633</SRS><GeoTransform>5e5,3,1,6e6,0,-2</GeoTransform>")
    assert polygons(orientation).equals(polygons(1))


@pytest.mark.parametrize("options", [{}, {"profile": "baseline"}])
def test_control_points_reach_the_labels(tmp_path, options):
    points = [GroundControlPoint(y, x, 10 + x, 50 - y) for y, x in ((0, 0), (0, 9), (9, 1))]
    path = write_map(tmp_path / "a.tif", "EPSG:4326", None, gcps=points, **options)
    with rasterio.open(
        segment.segment_image(path, 2).save(tmp_path / "out") / "labels.tif"
    ) as file:
        assert [point.x for point in file.gcps[0]] == [10, 19, 11]
        assert file.gcps[1] == "EPSG:4326"


@pytest.mark.parametrize("name", ["a.tif", "a.png", "palette.png", "a.jp2"])
def test_nodata_in_a_sidecar(tmp_path, name):
    picture = Image.fromarray(BLOCKS)
    if name == "palette.png":  # There it is an index.
        picture.putpalette(np.random.default_rng(0).bytes(768))
    picture.save(tmp_path / name, optimize=False)
    write_pam(
        tmp_path / name, '<PAMRasterBand band="1"><NoDataValue>20</NoDataValue></PAMRasterBand>'
    )
    with rasterio.open(tmp_path / name) as file:
        assert np.array_equal(
            segment.segment_image(tmp_path / name, 1).labels, file.read_masks(1) > 0
        )
        assert not file.read_masks(1).all()


def test_each_band_may_have_its_own_nodata(tmp_path):
    values = np.random.default_rng(0).integers(0, 9, (3, 20, 20), np.int16)
    path = write_map(tmp_path / "a.tif", "EPSG:32633", UTM, values)
    band = '<PAMRasterBand band="{}"><NoDataValue>{}</NoDataValue></PAMRasterBand>'
    write_pam(path, band.format(1, 4) + band.format(3, 7))
    with rasterio.open(path) as file:
        assert np.array_equal(segment.segment_image(path, 1).labels, file.read_masks().all(axis=0))


@pytest.mark.parametrize("sidecar", ["a.pgw", "a.png.aux.xml"])
def test_a_broken_sidecar_is_ignored_with_a_notice(tmp_path, sidecar):
    Image.fromarray(BLOCKS).save(tmp_path / "a.png")
    (tmp_path / sidecar).write_text("<no")
    with pytest.warns(SegmentWarning, match=f"{sidecar} is not"):
        assert not raster(tmp_path / "a.png").geometry.geotags


def test_a_map_info_table_places_a_photo(tmp_path):
    Image.fromarray(BLOCKS).save(tmp_path / "a.tif")
    corners = ",\n".join(
        f'({500_000 + 2 * x},{5_500_000 - 2 * y}) ({x},{y}) Label "Pt"'
        for x, y in ((0, 0), (60, 0), (60, 40))
    )
    (tmp_path / "a.tab").write_text(
        f'!table\nDefinition Table\nFile "a.tif"\nType "RASTER"\n{corners}\n'
        'CoordSys Earth Projection 8, 104, "m", 15, 0, 0.9996, 500000, 0\nUnits "m"\n'
    )
    assert_placed_as_by_gdal(tmp_path / "a.tif", tmp_path / "out")


def test_resume_notices_a_new_sidecar(run):
    write_map("a.tif", "EPSG:32633", UTM)
    run("a.tif", "-k", 2)
    write_pam("a.tif", "<GeoTransform>4e5,3,0,6e6,0,-3</GeoTransform>")
    run("a.tif", "-k", 2, "--resume")
    with rasterio.open("outputs/a/labels.tif") as file:
        assert file.transform.c == 4e5


@pytest.fixture
def server():
    """A mock on this machine. It gives its URL, and the list of what it was asked for."""
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def log_message(self, *_):  # With no do_GET, every request is logged as an error.
            requests.append(self.path)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as mock:
        threading.Thread(target=mock.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{mock.server_port}", requests
        mock.shutdown()


def vrt(source):
    return (
        '<VRTDataset rasterXSize="60" rasterYSize="40">'
        '<Metadata><MDI key="INTERNAL_MASK_FLAGS_1">2</MDI></Metadata>'
        '<VRTRasterBand dataType="Byte" band="1"><SimpleSource>'
        f"<SourceFilename>{source}</SourceFilename></SimpleSource></VRTRasterBand></VRTDataset>"
    )


def test_a_vrt_in_disguise_leads_nowhere(run, server):
    url, requests = server
    for name in "other.tif", "b.tif", "c.tif":
        write_map(name, "EPSG:32633", UTM)
    for source in "other.tif", f"/vsicurl/{url}/a.tif":
        for name in "a.tif", "b.tif.msk", "c.tif.ovr", "c.tif.aux", "c.aux":
            Path(name).write_text(vrt(source))
        overviews = f'<MDI key="OVERVIEW_FILE">{source}</MDI>'
        write_pam("c.tif", f'<Metadata domain="OVERVIEWS">{overviews}</Metadata>')
        assert "not a JPEG" in run("a.tif").error
        assert "b.tif.msk" in run("b.tif").error
        assert run("c.tif", "-k", 2, "--geojson").status == 0
    assert not requests
    with pytest.raises(rasterio.RasterioIOError), rasterio.open("a.tif") as file:
        file.read()
    assert requests  # GDAL, left to itself, does ask.


def test_a_crs_leads_nowhere(run, server):
    url, requests = server
    Image.fromarray(BLOCKS).save("a.png")
    Path("crs.wkt").write_text(CRS("EPSG:32633").to_wkt())
    Path("init").write_text("<1> +proj=utm +zone=33 +datum=WGS84 <>")
    place = "<GeoTransform>5e5,3,0,6e6,0,-3</GeoTransform>"
    for name in f"{url}/crs", f"/vsicurl/{url}/crs", Path("crs.wkt").resolve():
        write_pam("a.png", f"<SRS>{name}</SRS>{place}")
        assert "no named CRS" in run("a.png", "-k", 2, "--geojson").err
    for text in "+init=./init:1", f"+proj=utm +zone=33 +ellps=intl +nadgrids&#61;{url}/grid.tif":
        write_pam("a.png", f"<SRS>{text}</SRS>{place}")
        assert "names another file" in run("a.png").error

    options = {"driver": "JP2OpenJPEG", "geojp2": False}
    data = write_map(Path("b.jp2"), "EPSG:32633", UTM, **options).read_bytes()
    urn = b"urn:ogc:def:crs:EPSG::32633"
    assert urn in data
    Path("b.jp2").write_bytes(data.replace(urn, f"{url}/".encode().ljust(len(urn), b"a")))
    assert "no named CRS" in run("b.jp2", "-k", 2, "--geojson").err
    assert not requests


def test_no_datum_shift_is_downloaded_and_a_photo_imports_no_gdal(tmp_path, server):
    url, requests = server
    Image.fromarray(BLOCKS).save(tmp_path / "a.png")
    tiff(tmp_path / "a.tif", BLOCKS)
    maps = []
    for storage in STORAGES:
        for crs in "EPSG:27700", "EPSG:32633+5773", SHIFTED:
            (folder := tmp_path / str(len(maps))).mkdir()
            maps.append(random_map(folder, crs, 1, storage))
    code = (
        "import sys, segment\n"
        "for name in sys.argv[1:]:\n"
        "    segment.segment_image(name, 2).save(f'{name}-out', geojson=True)\n"
        "    print('rasterio' in sys.modules, 'pyproj' in sys.modules)"
    )
    variables = os.environ | {"PROJ_NETWORK": "ON", "PROJ_NETWORK_ENDPOINT": url}
    variables["PYTHONPATH"] = str(Path(segment.__file__).parent.parent)
    printed = subprocess.check_output(
        [sys.executable, "-c", code, "a.png", "a.tif", *maps], cwd=tmp_path, env=variables
    )
    assert printed.split() == [b"False"] * 4 + [b"True"] * 2 * len(maps)
    assert not requests


def test_an_ome_file_takes_no_planes_from_another_folder(tmp_path):
    tiff(tmp_path / "other.tif", BLOCKS)
    (tmp_path / "in").mkdir()
    xml = (
        '<?xml version="1.0"?><OME UUID="urn:uuid:1"><Image><Pixels DimensionOrder="XYZCT" '
        'Type="uint8" SizeX="60" SizeY="40" SizeZ="1" SizeC="1" SizeT="1"><TiffData>'
        '<UUID FileName="../other.tif">urn:uuid:2</UUID></TiffData></Pixels></Image></OME>'
    )
    with pytest.raises(SegmentError, match="another folder"):
        raster(tiff(tmp_path / "in/a.tif", 0 * BLOCKS, description=xml, metadata=None))


def test_real_maps(data):
    for name in "umlaut.tif", "worldfile.tif", "mask_sidecar.tif":
        assert raster(data / "misread" / name).geometry.transform
