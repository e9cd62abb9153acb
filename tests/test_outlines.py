"""GeoJSON as GEOS and GDAL read it, and SVG as resvg draws it."""

import io
import json
import re
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pyogrio
import pytest
import rasterio
import resvg_py
import shapely
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from rasterio import Affine
from rasterio.features import rasterize
from rasterio.warp import transform
from scipy import ndimage
from skimage.measure import label

import segment
from segment.image.loading import load_pixels
from segment.io.vector import format_points
from segment.measure.contours import trace
from segment.measure.curves import smooth_outlines
from segment.options import PixelOptions
from segment.results import outlines as outline_files
from tests.conftest import ROOT
from tests.files import map_tags, tiff

SEEDS = st.integers(0, 2**32)
SVG = "{http://www.w3.org/2000/svg}"
RING = np.pad(np.pad([[0]], 2, constant_values=200), [(1, 2), (3, 1)]).astype(np.uint8)


def random_labels(seed, least=0):
    """From noise to blobs, with holes and with patches that meet at corners."""
    rng = np.random.default_rng(seed)
    noise = rng.random((rng.integers(2, 5), *rng.integers(1, 50, 2)))
    blur = rng.choice([0, 0.7, 2, 4])
    return (ndimage.gaussian_filter(noise, (0, blur, blur)).argmax(0) + least).astype(np.uint8)


def drawing_of(labels, names=("a", "b", "c", "d")):
    pixels = load_pixels(labels, PixelOptions(), 1)
    return outline_files.Drawing(pixels, labels, names, np.eye(4, 3, dtype=np.uint8) * 255)


def features_in(path):
    return json.loads(Path(path).read_text())["features"]


def burnt(features, shape, **options):
    """Every polygon is valid and runs the right way round, and no two overlap."""
    polygons = [shapely.geometry.shape(feature["geometry"]) for feature in features]
    for polygon in polygons:
        assert polygon.is_valid and polygon.exterior.is_ccw
        assert not any(hole.is_ccw for hole in polygon.interiors)
    if not polygons:
        return np.zeros(shape)
    ids = [feature["properties"]["id"] for feature in features]
    image = rasterize(zip(polygons, ids, strict=True), shape, **options)
    pixel = abs(options.get("transform", Affine.identity()).determinant)
    assert shapely.area(polygons).sum() == pytest.approx(np.count_nonzero(image) * pixel)
    return image


def rendered(svg, zoom=1):
    """Without the backing, which would hide a gap, and so without anti-aliasing."""
    bare = re.sub('(?s)<svg id="backing".*?</svg>', "", svg)
    bare = bare.replace("<svg ", '<svg shape-rendering="crispEdges" ')
    return np.array(Image.open(io.BytesIO(resvg_py.svg_to_bytes(svg_string=bare, zoom=zoom))))


def curves_of(labels):
    labels = labels.astype(np.uint8)
    return smooth_outlines(labels, trace(labels, 10**6, every_step=True))[0]


@given(st.lists(st.tuples(*[st.integers(-(10**15), 10**15)] * 2), max_size=9), st.integers(0, 15))
def test_numbers_read_back(points, decimals):
    array, n = np.array(points, np.int64).reshape(-1, 2), len(points)
    texts = format_points(array, decimals, ["["], np.zeros(n, np.uint8), np.arange(n + 1))
    expected = [[number / 10**decimals for number in point] for point in points]
    assert [json.loads(f"{text}]") for text in texts] == expected


@given(SEEDS)
def test_polygons_are_valid_and_give_back_the_labels(seed):
    labels = random_labels(seed)
    features = json.loads(drawing_of(labels).to_geojson())["features"]
    assert np.array_equal(burnt(features, labels.shape), labels)
    assert len(features) == label(labels, connectivity=1).max()


@pytest.mark.parametrize(
    ("crs", "placement"),
    [
        ("EPSG:32633", Affine(10, 0, 500_000.25, 0, -20, 4e6)),
        ("EPSG:3857", Affine(3, 1, -2e6, 1, 3, 7e6)),
        ("EPSG:4326", Affine(1 / 3600, 0, -71.3, 0, -1 / 3600, 12.1)),
        ("EPSG:4269", Affine(1e-7, 0, -100, 0, -1e-7, 40)),
        ("+proj=sinu +R=6371007.181", Affine(463.3127, 0, 1e6, 0, -463.3127, 5e6)),
        ("+proj=aea +lat_0=23 +lon_0=-96 +lat_1=29 +lat_2=45 +datum=WGS84", Affine.scale(30, -30)),
        ("+proj=lcc +lat_0=40 +lon_0=9 +lat_1=35 +lat_2=65 +x_0=7 +datum=NAD83", Affine.scale(9)),
        ("+proj=laea +lat_0=50 +lon_0=11 +y_0=3e5 +ellps=GRS80", Affine.scale(30, -30)),
        ("+proj=tmerc +lon_0=11.5 +k=0.9 +x_0=5e5 +datum=WGS84", Affine.scale(30, -30)),
        ("+proj=aeqd +lat_0=53 +lon_0=24 +x_0=5e5 +datum=WGS84", Affine.scale(30, -30)),
    ],
)
@pytest.mark.parametrize("anchor", ["Area", "Point"])
def test_gdal_lays_the_polygons_over_the_map(tmp_path, crs, placement, anchor):
    profile = {"height": 8, "width": 9, "count": 1, "dtype": "uint8"}
    with rasterio.open(tmp_path / "map.tif", "w", crs=crs, transform=placement, **profile) as file:
        file.update_tags(AREA_OR_POINT=anchor)
        file.write(RING, 1)
    result = segment.segment_image(tmp_path / "map.tif", 2)
    path = result.save(tmp_path / "out", geojson=True) / "outlines.geojson"
    assert np.array_equal(burnt(features_in(path), RING.shape, transform=placement), result.labels)
    about, numbers, _, (ids, names, *_) = pyogrio.raw.read(path, return_fids=True)
    assert (list(numbers), list(ids), names[0]) == ([1, 2, 3], [1, 1, 2], "black")
    place = [placement.c + 5], [placement.f + 5]
    assert np.allclose(transform(about["crs"], crs, *place), place, rtol=0, atol=1e-6)


@pytest.mark.parametrize(
    ("tags", "notice", "left"),
    [
        (map_tags({1024: 1, 3072: 32767}), "no named CRS", 500_000),
        (map_tags(scale=(np.nan, 0.0, 0.0)), "in pixels", 0),
    ],
)
def test_a_map_that_cannot_be_placed_says_so(run, tags, notice, left):
    assert notice in run(tiff("map.tif", RING, extratags=tags), "-k", 2, "--geojson").err
    collection = json.loads(Path("outputs/map/outlines.geojson").read_text())
    polygon = shapely.geometry.shape(collection["features"][0]["geometry"])
    assert "crs" not in collection and polygon.bounds[0] == left


def test_a_stack_has_polygons_in_every_plane_and_shapes_of_the_middle_one(run):
    series = np.array([[np.roll(RING, z + t, 1) for z in range(3)] for t in range(2)])
    tiff("series.tif", series, imagej=True, metadata={"axes": "TZYX"})
    assert run("series.tif", "-k", 2, "--geojson", "--svg").status == 0
    features = features_in("outputs/series/outlines.geojson")
    for t, z in np.ndindex(2, 3):
        own = [one for one in features if one["geometry"]["plane"] == {"c": -1, "z": z, "t": t}]
        assert {(one["properties"]["t"], one["properties"]["z"]) for one in own} == {(t, z)}
        assert np.array_equal(burnt(own, RING.shape), 1 + (series[t, z] > 0))
    picture = rendered(Path("outputs/series/outlines.svg").read_text(), 5)
    assert np.array_equal(picture[2::5, 2::5, 0], series[1, 1])


def test_the_objects_or_else_the_selection_are_outlined(run):
    Image.fromarray(np.hstack([RING, RING])).save("rings.png")
    filled = ndimage.binary_fill_holes(np.hstack([RING, RING]))
    flags = "-k 2 --select 2 --fill-holes --geojson --svg".split()
    for more, expected in ([], filled), (["--objects"], ndimage.label(filled)[0]):
        assert run("rings.png", *flags, *more).status == 0
        features = features_in("outputs/rings/outlines.geojson")
        assert np.array_equal(burnt(features, filled.shape), expected)
        svg = Path("outputs/rings/outlines.svg").read_text()
        assert svg.count("<g ") == expected.max() and "<rect" not in svg
        assert np.array_equal(rendered(svg)[..., 3] > 0, filled)


def test_names_stay_text():
    names = ['"/><script>alert(1)</script>', "a & b]]>", "blé\0\ud800 小麦", '\\"}\n']
    shapes = drawing_of(np.array([[1, 2, 3, 4]], np.uint8), names)
    properties = [one["properties"] for one in json.loads(shapes.to_geojson().encode())["features"]]
    assert [one["name"] for one in properties] == names
    assert properties[0]["classification"] == {"name": names[0], "color": [255, 0, 0]}
    root = ElementTree.fromstring(shapes.to_svg().encode())
    assert {node.tag for node in root.iter()} == {
        SVG + tag for tag in "svg rect g title path".split()
    }
    titles = [node.text for node in root.iter(f"{SVG}title")]
    assert titles == [*names[:2], "blé\ufffd\ufffd 小麦", names[3]]


@given(SEEDS)
def test_neighbours_share_every_curve(seed):
    labels = random_labels(seed, least=1)
    segments, is_line, starts = curves_of(labels)
    for ring in np.split(segments, starts[1:-1]):
        assert np.array_equal(ring[:, 3], np.roll(ring[:, 0], -1, axis=0))
    sides = np.array([(0, 0), labels.shape[::-1]])[:, None, None]
    is_frame = (segments == sides).all(axis=2).any(axis=(0, 2))
    inner = segments[~is_frame]
    assert is_line[is_frame].all()
    assert Counter(map(bytes, inner)) == Counter(map(bytes, inner[:, ::-1]))


@pytest.mark.parametrize(("name", "k"), [("astronaut", 5), ("chelsea", 6), ("coffee", None)])
def test_a_poster_has_no_gaps_and_agrees_with_its_labels(name, k):
    path = ROOT / f"sample_images/{name}.png"
    result = segment.segment_image(path, k, min_size=20) if k else segment.segment_regions(path)
    svg = result.to_svg()
    colors = [group.get("fill") for group in ElementTree.fromstring(svg).iter(f"{SVG}g")]
    assert colors == list(result.stats()["color"])
    assert set(re.findall('fill="(.*?)"', svg)) == set(colors)
    for zoom in 1, 3:
        picture = rendered(svg, zoom)
        middles = picture[zoom // 2 :: zoom, zoom // 2 :: zoom, :3]
        assert picture[..., 3].min() == 255
        assert (middles == result.render("mean")).all(axis=-1).mean() >= 0.98


@pytest.mark.parametrize("degrees", [0, 7, 20, 33, 61])
def test_a_square_keeps_its_corners(degrees):
    turn = np.exp(1j * np.radians(degrees))
    y, x = np.indices((100, 100)) - 49.5
    places = (x + 1j * y) / turn
    segments, is_line, _ = curves_of(np.maximum(abs(places.real), abs(places.imag)) < 30)
    corners = 50 + 50j + 30 * turn * np.array([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j])
    assert is_line.tolist() == [True] * 4
    assert abs(segments[:, 0] @ [1, 1j] - corners[:, None]).min(axis=1).max() < 1.5


@pytest.mark.parametrize("radius", [5, 11, 33, 140])
def test_a_disc_is_smooth_and_round(radius):
    y, x = np.indices((300, 300)) + 0.5
    segments = curves_of(np.hypot(x - 150.2, y - 149.6) < radius).segments @ [1, 1j]
    leaving, arriving = segments[:, 1] - segments[:, 0], segments[:, 3] - segments[:, 2]
    assert np.angle(leaving / np.roll(arriving, 1)) == pytest.approx(0, abs=1e-6)
    middles = segments @ [1 / 8, 3 / 8, 3 / 8, 1 / 8]
    assert abs(np.append(middles, segments[:, 0]) - 150.2 - 149.6j) == pytest.approx(
        radius, abs=0.5
    )


def test_a_spacing_in_millimetres_sets_the_page():
    svg = segment.segment_image(RING, 2, spacing=0.5, unit="mm").to_svg()
    assert 'width="4.5mm" height="4mm" viewBox="0 0 9 8"' in svg


@pytest.mark.parametrize("flag", ["--geojson", "--svg"])
def test_speckle_is_refused_and_nothing_is_written(run, monkeypatch, flag):
    noise = np.random.default_rng(0).integers(0, 256, (500, 500), np.uint8)
    Image.fromarray(noise).save("noise.png")
    assert re.search("patches have under.*--smooth.*--min-size", run("noise.png", flag).error)
    monkeypatch.setattr(outline_files, f"_MAX_{flag[2:].upper()}_SIDES", 1000)
    assert re.search("pixels long.*--smooth.*--min-size", run("noise.png", flag).error)
    assert not Path("outputs/noise").exists()
