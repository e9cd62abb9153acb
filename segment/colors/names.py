"""Basic colour names, by inverse distance weighting of named colours in Oklab (Shepard, 1968).

The named colours are from the xkcd colour survey (Randall Munroe, 2010, CC0).
"""

from functools import cache

import numpy as np

from segment.arrays import Array, Floats

SURVEY = {
    "red": """
        7b0323 840000 850e04 8f1402 922b05 980002 990147 9a0200 9e3623 9f2305 a50055 a90308 aa2704
        af2f0d b0054b b9484e bb3f3f be013c c0022f d3494e d9544d db5856 e50000 ec2d01 f10c45 f43605
        f5054f f7022a fa4224 fc2647 fd411e fe0002 fe2f4a ff000d ff073a ff474c
    """,
    "orange": """
        b96902 c04e01 c14a09 c45508 c65102 c87606 ca6b02 cb7723 cd5909 d8863b dc4d01 f0833a f0944d
        f8481c f97306 fb7d07 fcb001 fd3c06 fdaa48 fe4b03 ff5b00 ff724c ff964f ffa756 ffab0f
    """,
    "yellow": """
        b29705 b5ce08 bfac05 c2b709 c2be0e c6f808 c7c10c c9b003 c9ff27 cdc50a cdfd02 cfff04 d0c101
        d0e429 d0fe1d d2bd0a d5ab09 d5b60a ddd618 eedc5b f1f33f fafe4b fce166 fdb915 fdee73 fdff38
        fec615 feff7f ffad01 ffda03 ffdf22 fff917 fffd01 fffd37 fffd74 fffe40 fffe71 fffe7a ffff14
        ffff84
    """,
    "green": """
        002d04 005249 009337 014600 019529 01ff07 02590f 028f1e 02ab2e 02c14d 033500 044a05 048243
        04f489 05480d 05ffa6 062e03 06470c 089404 08ff08 0a481e 0add08 0aff02 0b4008 0bf77d 0cdc73
        0cff0c 0f9b8e 10a674 11875d 12e193 137e6d 154406 15b01a 1bfc06 20c073 21c36f 21fc0d 25a36f
        25ff29 287c37 2a7e19 2baf6a 2bb179 2cfa1f 2dfe54 2fef10 33b864 35530a 35ad6b 388004 39ad48
        3ae57f 3c4d03 3d9973 3eaf76 3f9b0b 40fd14 419c03 4b5d16 4b6113 4da409 4efd54 4f9153 50a747
        51b73b 526525 53fca1 53fe5c 548d44 56ae57 58bc08 5c8b15 5ca904 5cb200 5fa052 606602 61de2a
        61e160 638b27 63b365 657432 658b38 658d6d 65fe08 667c3e 667e2c 677a04 699d4c 69d84f 6a6e09
        6ba353 6c7a0e 6f6c0a 6f7c00 6fc276 706c11 70b23f 728639 728f02 748500 749551 74a662 758000
        75b84f 75fd63 76a973 76cd26 76fda8 789b73 7a9703 7af9ab 7bb274 7ebd01 7efbb3 82a67d 86a17d
        87a922 889717 88b378 89a203 89fe05 8cfd7e 8cff9e 8eab12 8ee53f 8f9805 8fae22 8ffe09 8fff9f
        90fda9 94a617 94ac02 94b21c 96b403 96f97b 98f6b0 99cc04 9aae07 9af764 9be5aa 9db92c 9dc100
        9dff00 a0bf16 a4be5c a6c875 a6fbb2 a7ffb5 a8b504 a9be70 a9f971 adf802 b0dd16 b0ff9d b1d27b
        b1fc99 b1ff65 b2fba5 b6c406 b7e1a1 b9ff66 bcf5a6 bdf8a3 bff128 c0fb2d c2ff89 c4fe82 c7fdb5
        c8fd3d c8ffb0 ccfd7f cffdbc d1ffbd
    """,
    "blue": """
        000133 00022e 00035b 001146 004577 010fcc 01386a 014182 015482 0165fc 016795 01889f 01c08d
        020035 0203e2 02066f 021bf9 02ccfe 02d8e9 030aa7 0339f8 0343df 03719c 040273 040348 047495
        04d9ff 0504aa 056eee 0652ff 06b1c4 06b48b 0804f9 0a437a 0b8b87 0c06f7 0d75f8 0e87cc 107ab0
        152eff 1805db 1f6357 214761 2242c7 247afd 26538d 26f7fd 276ab3 29465b 2c6fbb 2e5a88 31668a
        3778bf 3a18b1 3a2efe 3b5b92 3b719f 3c73a8 3d7afd 3e82fc 3f829d 42b395 436bad 448ee4 475f94
        49759c 4984b8 4b57db 4e7496 4f738e 507b9c 510ac9 5170d7 5684ae 56fca2 5a7d9a 5a86ad 5b7c99
        5d21d0 5e819d 5f34e7 601ef9 6140ef 632de9 63f7b4 647d8e 6488ea 658cbb 661aee 6b8ba4 75bbfd
        78d1b6 7bf2da 8ab8fe 8af1fe 8b88f8 8f99fb 95d0fc 98eff9 9dbcd4 a2bffe a2cffe acc2d9 b1d1fc
        bdf6fe c3fbf4 c4fff7 c6fcff cafffb d0fefe d4ffff d5ffff d6fffe d7fffe
    """,
    "purple": """
        280137 2a0134 35063e 36013f 430541 4b006e 4e0550 533cc6 5729ce 5a06ef 5d1451 6241c7 703be7
        720058 734a65 751973 76424e 7e1e9c 805b87 820747 825f87 826d8c 84597e 887191 895b7b 910951
        916e99 952e8f 9900fa 9e43a2 a00498 a442a0 a552e6 a55af4 a66fb5 aa23ff ad03de b790d4 bc13fe
        be03fd bf77f6 c071fe c94cbe ca9bf7 caa0ff cb00f5 d648d7 db4bda ef1de7 f6cefc
    """,
    "pink": """
        c27e79 c3909b c77986 c83cb9 c88d94 ca7b80 cb0162 cb416b cc7a8b cd7584 ce5dae d1768f d5869d
        d58a94 d725de d90166 da467d dd85d7 de9dac df4ec8 e03fd8 e78ea5 f075e6 f36196 f6688e f7879a
        fa2a55 fb5581 fb5ffc fdb0c0 fe019a fe01b1 fe02a2 fe2c54 fe46a5 fe7b7c fe828c fe83cc ff028d
        ff0490 ff0789 ff6163 ff63e9 ff69af ff6f52 ff7fa7 ff81c0 ff9a8a ffb2d0 ffb7ce ffbacd ffcfdc
        ffd1df fff4f2
    """,
    "brown": """
        1d0200 341c02 410200 411900 544e03 60460f 645403 653700 673a3f 696006 696112 6b4247 6e1005
        7a5901 7a6a4f 7b5804 7d7103 7f2b0a 7f5112 7f7053 836539 876e4b 885f01 886806 8b2e16 8b3103
        947706 964e02 9b7a01 ab7e4c ac7e04 ad8150 ad900d ae8b0c b16002 b17261 b1916e b25f03 b2713d
        b27a01 b79400 be6400 c4a661 cba560 d3b683
    """,
    "black": """
        000000 070d0d 101010 202020
    """,
    "grey": """
        363737 3c4142 59656d 6b7c85 6f828a 748b97 7d7f7c 89a0b0 929591 95a3a6 978a84 c8aca9 d8dcd6
    """,
    "white": """
        ffffe4 ffffff e8e8e8 f4f4f4
    """,
}


COLOR_WORDS = tuple(SURVEY)

_LIGHTNESS_WEIGHT = 0.3  # Shade changes lightness, and a leaf in the shade is still green.
_BATCH = 1024
# Oklab (Ottosson, 2020), in which hues keep their names as they get darker or paler
_TO_LMS = [[0.41222, 0.53633, 0.05145], [0.21190, 0.68070, 0.10740], [0.08830, 0.28172, 0.62998]]
_TO_OKLAB = [
    [0.21045, 0.79362, -0.00407],
    [1.97800, -2.42859, 0.45059],
    [0.02590, 0.78277, -0.80867],
]


def color_names(colors: Array) -> Array:
    """Return the (n,) basic names, such as "green", of (n, 3) colours in 8-bit RGB."""
    surveyed, one_hot = _survey()
    indices = []
    for first in range(0, len(colors), _BATCH):
        differences = _oklab(colors[first : first + _BATCH])[:, None] - surveyed
        weights = 1 / np.square(
            np.square(np.einsum("ijk,ijk->ij", differences, differences) + 1e-7)
        )
        indices.append((weights @ one_hot).argmax(axis=1))
    names: Array = np.array(COLOR_WORDS)[np.concatenate(indices)]
    return names


@cache
def _survey() -> tuple[Floats, Floats]:
    """Return the (n, 3) surveyed colours in Oklab, and their names as (n, words) one-hot rows."""
    colors = [np.frombuffer(bytes.fromhex(codes), np.uint8) for codes in SURVEY.values()]
    one_hot = np.eye(len(colors)).repeat([len(levels) // 3 for levels in colors], axis=0)
    return _oklab(np.concatenate(colors).reshape(-1, 3)), one_hot


def _oklab(colors: Array) -> Floats:
    """Return (n, 3) colours in 8-bit sRGB as Oklab, with the lightness scaled down."""
    encoded = colors / 255
    linear = np.where(encoded > 0.04045, ((encoded + 0.055) / 1.055) ** 2.4, encoded / 12.92)
    oklab: Floats = np.cbrt(linear @ np.transpose(_TO_LMS)) @ np.transpose(_TO_OKLAB)
    return oklab * [_LIGHTNESS_WEIGHT, 1, 1]
