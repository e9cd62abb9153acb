"""Getting the network's weights, from a mock of the hub. Nothing here needs the real ones."""

import hashlib
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import save

import segment
from segment.semantic import weights

CONTENT = save({"layer": np.arange(3, dtype=np.float32)})
CHECKSUM = hashlib.sha256(CONTENT).hexdigest()
LOAD = f"""
from segment.semantic import weights
weights.SHA256 = "{CHECKSUM}"
print(weights.load_weights()["layer"].tolist())
"""


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append((self.command, self.path))
        self.send_response(200 if self.path.endswith(".safetensors") else 404)
        self.send_header("X-Repo-Commit", weights.REVISION)
        self.send_header("ETag", f'"{CHECKSUM}"')
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(CONTENT)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, photo):
    """The mock. Its `python` runs a process that knows no other hub, and has an empty cache."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    (tmp_path / "photos").mkdir()
    for name in "ab":
        Image.fromarray(photo).save(tmp_path / f"photos/{name}.png")
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.upper().startswith(("HF_", "SEGMENT_")) and "PROXY" not in name.upper()
    }
    own = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path / "hf")}

    def python(*arguments, **variables):
        command, env = [sys.executable, *arguments], inherited | own | variables
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    server.requests, server.python = [], python
    yield server
    server.shutdown()
    server.server_close()


def test_the_first_use_downloads_with_a_notice_and_a_bar_and_the_next_asks_nothing(hub):
    first = hub.python("-c", LOAD, TQDM_POSITION="-1")  # Which draws the bar without a terminal
    assert first.stdout == "[0.0, 1.0, 2.0]\n", first.stderr
    assert "downloading the network facebook/dinov2-small" in first.stderr
    assert "100%" in first.stderr
    file = f"/facebook/dinov2-small/resolve/{weights.REVISION}/model.safetensors"
    assert {path for _, path in hub.requests if "dinov2" in path} == {file}
    hub.requests.clear()
    second = hub.python("-c", LOAD)
    assert (second.stdout, second.stderr, hub.requests) == (first.stdout, "", [])


def test_a_wrong_download_stops_a_run_over_many_with_one_error(hub):
    finished = hub.python("-m", "segment", "photos", "--semantic")
    assert finished.returncode and finished.stderr.count("downloading") == 1
    (error,) = [line for line in finished.stderr.splitlines() if "error:" in line]
    assert "checksum is wrong; delete it" in error


@pytest.mark.parametrize("command", ["cut", "fit"])
def test_offline_the_error_says_what_to_do(hub, command):
    finished = hub.python("-m", "segment", command, "photos", "--semantic", HF_HUB_OFFLINE="1")
    assert finished.returncode and "Traceback" not in finished.stderr
    assert "go online, or save https://huggingface.co/facebook" in finished.stderr
    assert "SEGMENT_SEMANTIC_MODEL" in finished.stderr


def test_without_the_flag_the_client_is_not_even_imported(hub):
    calls = "; ".join(
        f"segment.{name}('photos/a.png')"
        for name in ("segment_image", "segment_regions", "cut_out")
    )
    finished = hub.python("-c", f"import segment, sys; {calls}; print(*sys.modules)")
    assert "segment.api.cutout" in finished.stdout and "huggingface" not in finished.stdout
    assert not hub.requests


def test_a_named_folder_is_used_and_checked(tmp_path, monkeypatch):
    monkeypatch.setenv(weights.FOLDER_VARIABLE, str(tmp_path))
    with pytest.raises(segment.SegmentError, match=r"no folder with a model\.safetensors; save"):
        weights.load_weights()
    (tmp_path / "model.safetensors").write_bytes(CONTENT)
    with pytest.raises(segment.SegmentError, match="checksum is wrong"):
        weights.load_weights()
    monkeypatch.setattr(weights, "SHA256", CHECKSUM)
    assert weights.load_weights()["layer"].tolist() == [0, 1, 2]


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "safetensors", None)
    with pytest.raises(segment.SegmentError, match=r"semantic extra: pip install .*safetensors"):
        weights.load_weights()


@pytest.mark.parametrize("call", [segment.segment_image, segment.segment_regions, segment.cut_out])
def test_what_is_no_picture_is_refused_before_any_download(call, tmp_path, monkeypatch):
    monkeypatch.setenv(weights.FOLDER_VARIABLE, str(tmp_path))
    with pytest.raises(segment.InputError, match=r"has 5 bands; .* --bands"):
        call(np.ones((20, 20, 5), np.uint16), channel_axis=-1, semantic=True)
    with pytest.raises(segment.InputError, match="one slice"):
        call(np.ones((6, 20, 20), np.uint8), channel_axis=None, semantic=True)


def test_options_that_cannot_go_with_it_are_refused(run, photo, tmp_path, monkeypatch):
    monkeypatch.setenv(weights.FOLDER_VARIABLE, str(tmp_path))
    with pytest.raises(segment.OptionError, match="cannot be used with texture"):
        segment.segment_image(photo, texture=True, semantic=True)
    Image.fromarray(photo).save("a.png")
    assert "not merged" in run("regions", "a.png", "--superpixels", 9, "--semantic").error
