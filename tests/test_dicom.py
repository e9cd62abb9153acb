"""DICOM that pydicom wrote, and the real files that it ships."""

import gzip
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pandas
import pydicom
import pytest
from files import raster
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian

from segment import InputError

SAMPLES = Path(pydicom.__file__).parent / "data/test_files"
INSIDE = np.zeros((6, 12, 16), bool)
INSIDE[1:3, 2:6, 3:13] = True
STORED = np.where(INSIDE, 1100, 24).astype(np.uint16)
SAGITTAL = [0, 1, 0, 0, 0, -1]


def write(path, values, **tags):
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dataset.set_pixel_data(values, "MONOCHROME2", 16)
    usual = {"SOPClassUID": CTImageStorage, "SeriesInstanceUID": "1.2.3", "Modality": "CT"}
    dataset.update({**usual, "PatientName": "Lovelace^Ada", "SeriesNumber": 1, **tags})
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def series(folder="scan", step=(-2.5, 0, 0), prefix="IM", values=STORED, **tags):
    """Sagittal slices, whose names and numbers are in no order."""
    usual = {"RescaleSlope": 1, "RescaleIntercept": -1024, "PixelSpacing": [0.5, 0.8]}
    return [
        write(
            f"{folder}/{prefix}{number}",
            values[z],
            ImagePositionPatient=(np.multiply(step, z) + np.array([10, 20, 30])).tolist(),
            ImageOrientationPatient=SAGITTAL,
            InstanceNumber=number,
            **usual | tags,
        )
        for z, number in enumerate([3, 1, 5, 2, 6, 4])
    ]


@pytest.mark.parametrize("step", [(-2.5, 0, 0), (-2.5, 0.7, 0)], ids=["square", "tilted"])
def test_a_series_is_rescaled_ordered_and_placed(run, step):
    series(step=step)
    assert run("scan", "--stack", "-k", 2).status == 0
    table = pandas.read_csv("outputs/scan/clusters.csv")
    assert table.gray.tolist() == [-1000, 76]
    assert (table.volume[1], table.unit[1]) == (pytest.approx(80 * 0.5 * 0.8 * 2.5), "mm")
    labels = nibabel.load("outputs/scan/labels.nii.gz")
    assert np.array_equal(labels.dataobj, INSIDE.T + 1)
    # Column 3 of row 2 in slice 4, by the standard's equation, and then from LPS to RAS
    patient = np.add([10, 20 + 3 * 0.8, 30 - 2 * 0.5], np.multiply(step, 4))
    assert labels.affine[:3] @ [3, 2, 4, 1] == pytest.approx(patient * [-1, -1, 1])
    for path in Path("outputs/scan").iterdir():
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        assert b"Lovelace" not in data
        assert b"1.2.3" not in data


def test_each_slice_has_its_own_slope_and_padding_is_excluded(run):
    paths = series()
    dataset = pydicom.dcmread(paths[1])
    dataset.RescaleSlope = 0.25
    dataset.add_new("PixelPaddingValue", "US", 24)
    dataset.save_as(paths[1])
    image = raster("scan")
    assert np.array_equal(image.values[..., 0].T, STORED.T * [1, 0.25, 1, 1, 1, 1] - 1024)
    assert image.missing.sum(axis=(1, 2)).tolist() == [0, (~INSIDE[1]).sum(), 0, 0, 0, 0]


def test_several_series_are_not_mixed(run):
    own = series()
    series(prefix="X", SeriesInstanceUID="1.2.4", SeriesNumber=7)
    assert "2 DICOM series (CT 1 in 6 files, CT 7 in 6 files)" in run("scan", "--stack").error
    assert run(*sorted(own), "--stack", "-k", 2).status == 0
    assert np.array_equal(nibabel.load("outputs/IM1-stack/labels.nii.gz").dataobj, INSIDE.T + 1)


def test_a_missing_or_truncated_slice_is_named(run):
    path = Path(series()[2])
    data = path.read_bytes()
    for length in 0, 100, 140, 300, 500, len(data) - 400, len(data) - 1:
        path.write_bytes(data[:length])
        assert "IM5" in (error := run("scan", "--stack").error) or "IM1 and IM2 are 5 mm" in error
    path.unlink()
    assert "missing, or they are unevenly spaced: IM1 and IM2" in run("scan", "--stack").error


def test_repeated_positions_are_time_points_if_the_user_says_so(run):
    series(TemporalPositionIdentifier=2)
    series(prefix="X", values=STORED[::-1], TemporalPositionIdentifier=1)
    assert "same position" in run("scan", "--stack").error
    assert run("scan", "--stack", "--stack-axis", "time", "-k", 2).status == 0
    labels = nibabel.load("outputs/scan/labels.nii.gz").dataobj
    assert np.array_equal(labels, np.stack([INSIDE[::-1], INSIDE]).T + 1)


def test_an_enhanced_file_has_its_geometry_in_groups(tmp_path):
    def group(**sequences):
        dataset = Dataset()
        for keyword, tags in sequences.items():
            (item := Dataset()).update(tags)
            setattr(dataset, keyword, [item])
        return dataset

    shared = group(
        PlaneOrientationSequence={"ImageOrientationPatient": SAGITTAL},
        PixelMeasuresSequence={"PixelSpacing": [0.5, 0.8]},
        PixelValueTransformationSequence={"RescaleSlope": 2, "RescaleIntercept": 5},
    )
    frames = [group(PlanePositionSequence={"ImagePositionPatient": [z, 0, 0]}) for z in range(6)]
    groups = {
        "SharedFunctionalGroupsSequence": [shared],
        "PerFrameFunctionalGroupsSequence": frames,
    }
    image = raster(write(tmp_path / "a.dcm", STORED, **groups))
    assert np.array_equal(image.values[..., 0], 2 * STORED[::-1] + 5)
    assert image.geometry.spacing == (1, 0.5, 0.8)


def test_a_real_slice_through_the_command(run):
    dataset = pydicom.dcmread(shutil.copy(SAMPLES / "CT_small.dcm", "a.dcm"))
    assert run("a.dcm", "-k", 1).status == 0
    row = pandas.read_csv("outputs/a/clusters.csv").iloc[0]
    assert row.gray == pytest.approx(dataset.pixel_array.mean() - 1024)
    assert row.area == pytest.approx(128**2 * 0.661468**2)
    assert nibabel.load("outputs/a/labels.nii.gz").shape == (128, 128, 1)


@pytest.mark.parametrize(
    "form", ["RLE", "bigendian", "implicit", "jp2klossless", "jpeg_ls_lossless"]
)
def test_real_lossless_encodings_agree(form):
    expected = pydicom.dcmread(SAMPLES / "MR_small.dcm").pixel_array
    assert np.array_equal(raster(SAMPLES / f"MR_small_{form}.dcm").values[..., 0], expected)


def test_real_lossless_jpeg_in_colour():
    expected = pydicom.dcmread(SAMPLES / "SC_rgb_rle.dcm").pixel_array
    assert np.array_equal(raster(SAMPLES / "SC_rgb_jpeg_gdcm.dcm").values, expected)


@pytest.mark.parametrize(
    ("name", "axes", "shape"),
    [
        ("examples_ybr_color.dcm", "tyx", (30, 240, 320, 3)),
        ("examples_palette.dcm", "yx", (350, 800, 3)),
        ("JPGExtended.dcm", "yx", (1024, 256, 1)),
        ("J2K_pixelrep_mismatch.dcm", "yx", (512, 512, 1)),
        ("rtdose.dcm", "zyx", (15, 10, 10, 1)),
        ("dicomdirtests/98892001/CT5N", "zyx", (5, 16, 16, 1)),
    ],
)
def test_real_files_have_their_axes(name, axes, shape):
    image = raster(SAMPLES / name)
    assert (image.geometry.axes, image.values.shape) == (axes, shape)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("MR_truncated.dcm", "damaged"),
        ("rtplan.dcm", "holds no image"),
        ("dicomdirtests/98892003/MR2", "DICOM series"),
        ("dicomdirtests/98892003/MR700", "differ in direction"),
        ("dicomdirtests/77654033/CT2", "a slice is missing"),
    ],
)
def test_real_files_that_are_no_image_or_volume(name, message):
    with pytest.raises(InputError, match=message):
        raster(SAMPLES / name)
