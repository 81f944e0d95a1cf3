"""The series' colours stay apart for colour-blind readers, in both themes."""

import re
from itertools import combinations

import numpy as np
import pytest

from tokendyno.dashboard.page import ASSETS

# Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
VISIONS = {
    "usual": np.eye(3),
    "protan": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deutan": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritan": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}
TO_XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])
PLAINLY_DIFFERENT = 14  # In CIELAB, where about 2 can just be noticed.


def seen(color, vision):
    """A colour in CIELAB."""
    rgb = np.array(list(bytes.fromhex(color))) / 255
    linear = np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    xyz = TO_XYZ @ np.clip(np.array(vision) @ linear, 0, 1) / TO_XYZ.sum(axis=1)
    x, y, z = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116)
    return np.array([116 * y - 16, 500 * (x - y), 200 * (y - z)])


@pytest.mark.parametrize("vision", VISIONS)
def test_no_two_series_look_alike_nor_like_the_overlay_or_the_background(vision):
    for theme in (ASSETS / "theme.css").read_text().split(":root")[1:]:
        colors = re.findall(r"--(?:series-\d|overlay|surface): #(\w{6});", theme)
        assert len(colors) == 11
        for a, b in combinations(colors, 2):
            apart = np.linalg.norm(seen(a, VISIONS[vision]) - seen(b, VISIONS[vision]))
            assert apart > PLAINLY_DIFFERENT, (a, b)
