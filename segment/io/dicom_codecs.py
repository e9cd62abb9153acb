"""Decoding DICOM's frames. This is also a plug-in of pydicom, for the JPEGs that Pillow lacks.

Scanners often write lossless JPEG and JPEG-LS, which imagecodecs decodes.
"""

from typing import Any

import imagecodecs
import numpy as np
from pydicom import uid
from pydicom.pixels import as_pixel_options, get_decoder
from pydicom.pixels.decoders.base import Decoder

from segment.arrays import Array
from segment.errors import InputError
from segment.io.raster import TRUNCATED

_CODECS: dict[str, Any] = {
    **dict.fromkeys(
        [uid.JPEGExtended12Bit, uid.JPEGLossless, uid.JPEGLosslessSV1], imagecodecs.jpeg8_decode
    ),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, imagecodecs.jpegls_decode),
}


def decoded_frames(dataset: Any) -> Array:
    """Return the stored values, as (frames, H, W) or as (frames, H, W, 3) RGB."""
    syntax = dataset.file_meta.TransferSyntaxUID
    if not any(f"{kind}PixelData" in dataset for kind in ("", "Float", "DoubleFloat")):
        raise InputError(TRUNCATED)
    if is_available(syntax):
        decoder = Decoder(syntax)
        decoder.add_plugin("imagecodecs", (__name__, "decode_frame"))
    else:
        try:
            decoder = get_decoder(syntax)
        except NotImplementedError:
            decoder = Decoder(syntax)
    if not decoder.is_available:
        raise InputError(f"its compression, {syntax.name}, is not read; decompress it first")
    options = as_pixel_options(dataset)
    values, _ = decoder.as_array(dataset, allow_excess_frames=False, **options)
    return np.asarray(values if options["number_of_frames"] > 1 else values[None])


def is_available(syntax: str) -> bool:
    """Return whether this plug-in decodes a transfer syntax."""
    return syntax in _CODECS


def decode_frame(data: bytes, runner: Any) -> bytes:
    """Return the bytes of a frame, and tell pydicom's `runner` how they are laid out."""
    # A colour space is named so that none is converted: pydicom does that, by the file's tags.
    is_jpeg_color = (
        runner.samples_per_pixel > 1 and _CODECS[runner.transfer_syntax] is imagecodecs.jpeg8_decode
    )
    spaces = {"colorspace": "RGB", "outcolorspace": "RGB"} if is_jpeg_color else {}
    values = _CODECS[runner.transfer_syntax](data, **spaces)
    runner.set_option("planar_configuration", 0)
    runner.set_option("bits_allocated", 8 * values.itemsize)
    return bytes(values.tobytes())
