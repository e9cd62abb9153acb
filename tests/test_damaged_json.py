"""Mutated manifests and models. SEGMENT_FUZZ_ROUNDS makes the search longer."""

import json
import os
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from pictures import contents, save

from segment import SegmentError, load_model, segment_image
from segment.io.folder import MANIFEST

ROUNDS = int(os.environ.get("SEGMENT_FUZZ_ROUNDS", 150))
VALUES = [
    *(None, True, False, 0, 1, 2, 3, -1, 0.5, 65536, 10**30, 10**400),
    *(1e-320, 1e-200, 1e99, 1e149, 1e300, -1e300, float("nan"), float("inf")),
    *("", ".", "..", "/", "\0", "\ud800", "x" * 300, "1", "lab", "float", "rgbxy", "00011", "red"),
    *("../../a.png", "../mine.txt", "out/mine.txt", "./labels.png", "masks", MANIFEST),
    *([], [[]], [1], [1, 1, 1], [0.5] * 5, ["a"], {}, {"a": 1}),
]


def places(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def mutated(data, rng):
    if rng.random() < 0.25:
        at = rng.randrange(len(data))
        new = rng.choice([b"", rng.randbytes(1), b"9", b"-", b"e99", b"[" * 5000, data[at // 2 :]])
        return data[:at] + new + data[at + rng.choice([0, 1, 1, 8, len(data)]) :]
    document = json.loads(data)
    for _ in range(rng.choice([1, 1, 2, 3])):
        owner, key = rng.choice(list(places(document)))
        value, action = json.loads(json.dumps(rng.choice(VALUES))), rng.random()
        if action < 0.15:
            del owner[key]
        elif action < 0.4 and isinstance(owner, list):
            owner.append(value)
        else:
            owner[key] = value
    return json.dumps(document).encode()


def test_a_damaged_manifest_does_no_harm(run, photo):
    command = save("a.png", photo[:9, :9]), "-k", 2, "--masks", "--resume"
    expected, rng = run(*command), random.Random(0)
    Path("outputs/mine.txt").write_text("mine")
    if os.name == "posix":  # On Windows, a link takes a privilege.
        Path("outputs/a/out").symlink_to("..")
    shutil.copytree("outputs", "whole", symlinks=True)
    image, manifest = Path("a.png").read_bytes(), Path("outputs/a", MANIFEST)
    for _ in range(ROUNDS):
        manifest.write_bytes(damaged := mutated(manifest.read_bytes(), rng))
        finished = run(*command)
        if finished.status:
            assert "not ours to replace" in finished.error, damaged
        else:
            assert finished.out == expected.out, damaged
            folder = Path(finished.err.split()[-1])
            assert (folder / "labels.png").read_bytes() == contents("whole")["a/labels.png"]
        assert Path("a.png").read_bytes() == image, damaged
        assert Path("outputs/mine.txt").exists(), damaged
        shutil.rmtree("outputs")
        shutil.copytree("whole", "outputs", symlinks=True)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"features": "labxy", "color_space": "lab", "standardize": True},
        {"bands": [3, 1], "position_weight": 1},
        {"colors": "red,white", "max_iter": 0},
        {"smooth": 1},
        {"texture": True, "features": "rgx"},
        {"merge": {"all": [1, 2]}},
        {"marks": True},
        {"marks": True, "texture": True, "merge": {"cup": 5}},
    ],
)
def test_a_damaged_model_is_refused_or_applies(tmp_path, photo, options):
    image, path, rng = photo[::9, ::9], tmp_path / "model.json", random.Random(0)
    options = {"n_clusters": 2, **options}
    if "marks" in options:
        options |= {"n_clusters": None, "marks": np.where(image[..., 0] > 150, 5, 2)}
    groups = options.pop("merge", {})
    segment_image(image, **options).merge(groups).model.save(path)
    whole = path.read_bytes()
    for _ in range(ROUNDS):
        path.write_bytes(damaged := mutated(whole, rng))
        try:
            model = load_model(path)
            result = model.apply(image, min_size=rng.choice([0, 3]))
        except SegmentError as error:
            assert "\n" not in str(error), damaged
            continue
        assert np.isin(result.labels, model.classes.ids).all(), damaged
        assert np.isfinite(result.inertia), damaged
        assert result.stats()["pixels"].sum() == result.labels.size
        assert result.render().shape == result.render("mean").shape == image.shape
