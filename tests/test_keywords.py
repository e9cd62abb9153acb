"""Every public call names, types and describes its keywords, with the defaults of the command."""

import inspect
import re
from dataclasses import fields

import pytest

import segment
from segment import estimators, matlab
from segment.cutout.hints import CutOptions
from segment.options import (
    ClusterOptions,
    ImageOptions,
    OutputOptions,
    PaletteOptions,
    PixelOptions,
    RegionOptions,
)


def public_calls():
    exported = [getattr(segment, name) for name in segment.__all__]
    yield from filter(inspect.isfunction, exported)
    yield from (matlab.kmeans, estimators.KMeans, estimators.ImageSegmenter)
    for kind in *filter(inspect.isclass, exported), estimators.KMeans, estimators.ImageSegmenter:
        for name, member in inspect.getmembers(kind, inspect.isfunction):
            if not name.startswith("_") and member.__module__.startswith("segment"):
                yield member


CALLS = {f"{call.__module__}.{call.__qualname__}": call for call in public_calls()}
assert len(CALLS) > 20


@pytest.mark.parametrize("name", CALLS)
def test_help_stands_alone(name):
    call = CALLS[name]
    parameters = dict(inspect.signature(call).parameters)
    parameters.pop("self", None)
    section = re.search(r"Parameters\n-+\n(.*?)(\n\n|\Z)", inspect.getdoc(call), re.DOTALL)
    entries = re.findall(r"^\*?(\w.*?) : .+\n +\S", section[1] if section else "", re.MULTILINE)
    assert {word for entry in entries for word in entry.split(", ")} == parameters.keys()
    for parameter in parameters.values():
        assert parameter.kind is not parameter.VAR_KEYWORD
        assert parameter.annotation is not parameter.empty


@pytest.mark.parametrize(
    ("call", "group", "left_out"),
    [
        (segment.segment_image, ImageOptions, set()),
        (segment.fit_images, ImageOptions, {"min_size"}),
        (segment.cut_out, CutOptions, {"min_size", "rng"}),
        (segment.palette, PaletteOptions, set()),
        (segment.kmeans, ClusterOptions, set()),
        (segment.Model.apply, PixelOptions, set()),
        (segment.segment_regions, RegionOptions, {"superpixels"}),
        (segment.superpixels, RegionOptions, {"superpixels", "n_regions", "semantic"}),
        (segment.Segmentation.save, OutputOptions, {"merge"}),
    ],
)
def test_keywords_are_the_options_with_their_defaults(call, group, left_out):
    parameters = inspect.signature(call).parameters
    defaults = {field.name: field.default for field in fields(group) if field.name not in left_out}
    defaults.pop("z_spacing", None)  # The library takes a spacing for each axis.
    assert {name: parameters[name].default for name in defaults} == defaults


def test_the_estimator_has_the_defaults_of_the_library():
    own = estimators.ImageSegmenter().get_params()
    shared = (own.keys() & vars(ImageOptions()).keys()) - {"n_clusters"}
    assert len(shared) > 8
    assert {name: own[name] for name in shared} == {
        name: getattr(ImageOptions(), name) for name in shared
    }


def test_errors_results_and_the_version_are_exported(photo):
    with pytest.raises(segment.OptionError):
        segment.segment_image(photo, 0)
    with pytest.raises(segment.InputError):
        segment.segment_image("none.png")
    assert isinstance(segment.segment_image(photo), segment.Clustering)
    assert isinstance(segment.superpixels(photo), segment.Segmentation)
    assert re.fullmatch(r"\d+\.\d+\.\d+", segment.__version__)


@pytest.mark.parametrize(
    ("call", "keyword", "meant"),
    [
        (segment.segment_image, "k", "n_clusters="),
        (segment.segment_regions, "k", "n_regions="),
        (segment.kmeans, "seed", "rng="),
        (segment.fit_images, "colour_space", "color_space="),
        (matlab.kmeans, "k", "K="),
        (segment.superpixels, "sigma", r"help\(superpixels\)"),
    ],
)
def test_a_wrong_keyword_points_to_the_right_one(photo, call, keyword, meant):
    with pytest.raises(TypeError, match=meant):
        call(photo, **{keyword: 3})
