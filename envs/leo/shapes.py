"""The geometry of a MuJoCo robot made of spheres and capsules, and a side view that needs no OpenGL."""

import math

import mujoco
import numpy as np
from PIL import Image, ImageDraw

WIDTH, HEIGHT, FLOOR_ROW = 480, 320, 280
OVERSAMPLING = 2
SKY, GROUND, NEAR, MIDDLE, FAR = (226, 232, 240), (72, 76, 84), (232, 78, 58), (66, 122, 186), (150, 52, 40)


def capsules(model: mujoco.MjModel, data: mujoco.MjData) -> tuple[np.ndarray, np.ndarray]:
    """The ends (n, 2, 3) and radii (n,) of all geoms except the first, which is the floor."""
    half_lengths = model.geom_size[1:, 1] * (model.geom_type[1:] == mujoco.mjtGeom.mjGEOM_CAPSULE)
    halves = data.geom_xmat[1:, 2::3] * half_lengths[:, None]
    return np.stack([data.geom_xpos[1:] - halves, data.geom_xpos[1:] + halves], axis=1), model.geom_size[1:, 0]


def clearance_m(model: mujoco.MjModel, data: mujoco.MjData) -> float:
    """The height above the floor of the robot's lowest point that can collide."""
    ends, radii = capsules(model, data)
    return float((ends[:, :, 2].min(axis=1) - radii)[model.geom_contype[1:] > 0].min())


def side_view(model: mujoco.MjModel, data: mujoco.MjData, height_m: float, caption: str) -> np.ndarray:
    """An RGB image, uint8 (HEIGHT, WIDTH, 3), centred on the robot and showing `height_m` above the floor."""
    scale, centre_m = OVERSAMPLING * FLOOR_ROW / height_m, data.xpos[1, 0]
    image = Image.new("RGB", (OVERSAMPLING * WIDTH, OVERSAMPLING * HEIGHT), SKY)
    pen = ImageDraw.Draw(image)

    def pixel(x: float, z: float) -> tuple[float, float]:
        return image.width / 2 + (x - centre_m) * scale, OVERSAMPLING * FLOOR_ROW - z * scale

    pen.rectangle((0, pixel(0, 0)[1], *image.size), GROUND)
    spacing_m = 0.25 if height_m < 1 else 1.0
    for mark in range(math.floor((centre_m - height_m) / spacing_m), math.ceil((centre_m + height_m) / spacing_m)):
        column, row = pixel(mark * spacing_m, 0)
        pen.line((column, row, column, row + 16), SKY, 2)
        pen.text((column, row + 22), f"{mark * spacing_m:g} m", SKY, anchor="mt", font_size=22)
    ends, radii = capsules(model, data)
    for geom in np.argsort(-ends[:, 0, 1], kind="stable"):  # the far side first
        points, radius = [pixel(x, z) for x, _, z in ends[geom]], radii[geom] * scale
        colour = MIDDLE if model.geom_bodyid[geom + 1] == 1 else FAR if ends[geom, 0, 1] > 0.01 else NEAR
        pen.line(points, colour, round(2 * radius))
        for column, row in points:
            pen.ellipse((column - radius, row - radius, column + radius, row + radius), colour)
    pen.text((image.width - 12, 8), caption, GROUND, anchor="rt", font_size=22)
    return np.array(image.reduce(OVERSAMPLING))
