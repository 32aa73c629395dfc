"""Leo's body and motors as a MuJoCo model. It is planar: x is forwards and z up. Offsets are (x, z), at zero angles."""

from typing import NamedTuple

import mujoco

from .settings import LeoSettings

STEP_S = 0.03
SUBSTEPS = 10
MAX_VOLTAGE = 10.7745
MOTOR_CONSTANT = 0.006325081 * 212.6  # N m/A and V s/rad, of the Dynamixel XM430 with its gearbox
RESISTANCE_OHM = 4.6
IMMOVABLE_INERTIA = 1e4
HIP_SPACING_M = 0.0639
TORSO_HEIGHT_M = 0.24155
WHEEL_RADIUS_M = 0.013
HEEL, TOE = (-0.0315, -0.04859), (0.0495, -0.04859)  # the bottoms of the wheels, which alone touch the floor
JOINTS = tuple(f"{side}_{joint}" for joint in ("hip", "knee", "ankle") for side in ("left", "right"))


class Link(NamedTuple):
    mass: float
    inertia: float  # in pitch, about its centre of mass
    joint: tuple[float, float]  # in its parent's frame
    centre: tuple[float, float]  # of mass, from that joint


TORSO = Link(0.94226, 4.676374e-3, (0.0, 0.0), (-0.00102, 0.009945))
ARM = Link(0.095, 8.73187e-4, (-0.00543, 0.091275), (0.05308, -0.1426))
THIGH = Link(0.19978, 2.73133e-4, (0.00273, -0.120775), (0.00285, -0.06281))
SHIN = Link(0.13691, 1.53379e-4, (0.0, -0.116), (0.01209, -0.06292))
FOOT = Link(0.07319, 4.8812e-5, (0.00405, -0.1085), (0.00948, -0.03098))


def build_model(settings: LeoSettings) -> mujoco.MjModel:
    """A motor's torque is K (U - K w) / R: a gear on the voltage, and damping on the joint."""
    damping = MOTOR_CONSTANT**2 / RESISTANCE_OHM + settings.joint_friction
    motors = "".join(f'<motor joint="{joint}" gear="{MOTOR_CONSTANT / RESISTANCE_OHM}"/>' for joint in JOINTS)
    is_stiff = settings.task == "balancing_tf"
    return mujoco.MjModel.from_xml_string(f"""
<mujoco>
  <option timestep="{STEP_S / SUBSTEPS}" integrator="implicitfast" gravity="0 0 -9.81" cone="elliptic" impratio="10"/>
  <default>
    <joint axis="0 -1 0" damping="{damping}"/>
    <geom contype="0" conaffinity="0" friction="5" solref="{2 * STEP_S / SUBSTEPS} 1" solimp="0.95 0.99 0.001"/>
  </default>
  <worldbody>
    <geom type="plane" size="0 0 1" conaffinity="1"/>
    <body name="torso">
      <joint type="slide" axis="1 0 0" damping="0"/>
      <joint type="slide" axis="0 0 1" damping="0"/>
      <joint name="pitch" axis="0 1 0" damping="0"/>
      {_inertial(TORSO._replace(mass=settings.torso_mass))}
      {_limb((0, 0.045 - TORSO_HEIGHT_M / 2), (0, TORSO_HEIGHT_M / 2 - 0.045), 0.045)}
      <body pos="{_place(ARM.joint, -0.07)}">{_inertial(ARM)}{_limb((0, 0), (0.07, -0.19), 0.009)}</body>
      {_leg("left", HIP_SPACING_M / 2, is_stiff)}{_leg("right", -HIP_SPACING_M / 2, is_stiff)}
    </body>
  </worldbody>
  <actuator>{motors}</actuator>
</mujoco>""")


def _leg(side: str, y: float, is_stiff: bool) -> str:
    thigh, shin, foot = (link._replace(inertia=IMMOVABLE_INERTIA) if is_stiff else link for link in (THIGH, SHIN, FOOT))
    heel, toe = ((x, z + WHEEL_RADIUS_M) for x, z in (HEEL, TOE))
    wheels = "".join(f'<geom pos="{_place(axle)}" size="{WHEEL_RADIUS_M}" contype="1"/>' for axle in (heel, toe))
    return f"""
      <body pos="{_place(thigh.joint, y)}"><joint name="{side}_hip"/>
        {_inertial(thigh)}{_limb((0, 0), shin.joint, 0.017)}
        <body pos="{_place(shin.joint)}"><joint name="{side}_knee"/>{_inertial(shin)}{_limb((0, 0), foot.joint, 0.013)}
          <body pos="{_place(foot.joint)}"><joint name="{side}_ankle"/>{_inertial(foot)}
            {_limb((0, 0), heel, 0.006)}{_limb((0, 0), toe, 0.006)}{_limb(heel, toe, 0.006)}{wheels}
          </body>
        </body>
      </body>"""


def _place(offset: tuple[float, float], y: float = 0.0) -> str:
    return f"{offset[0]} {y} {offset[1]}"


def _inertial(link: Link) -> str:
    return f'<inertial pos="{_place(link.centre)}" mass="{link.mass}" diaginertia="{f"{link.inertia} " * 3}"/>'


def _limb(start: tuple[float, float], end: tuple[float, float], radius: float) -> str:
    """A capsule that is drawn but does not collide."""
    return f'<geom type="capsule" fromto="{_place(start)} {_place(end)}" size="{radius}"/>'
