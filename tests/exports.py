"""Checking a PPO policy's exports."""

import subprocess
import sys

import numpy as np
import pytest

import manege

WITHOUT_MANEGE = (
    "import sys; sys.modules['manege'] = None; import numpy as np; from stable_baselines3 import PPO; "
    "np.save('actions', PPO.load('model.zip').predict(dict(np.load('observations.npz')), deterministic=True)[0])"
)


def assert_exports_act_alike(policy, observations, expected, atol):
    """The .onnx gives the expected actions, and so does the .zip, in a program that cannot import manege."""
    onnxruntime = pytest.importorskip("onnxruntime")
    for name in ("model.zip", "model.onnx"):
        manege.export_policy(policy, name)
    actions = onnxruntime.InferenceSession("model.onnx").run(None, observations)[0]
    np.testing.assert_allclose(actions, expected, atol=atol)
    np.savez("observations.npz", **observations)
    subprocess.run([sys.executable, "-c", WITHOUT_MANEGE], check=True)
    np.testing.assert_allclose(np.load("actions.npy"), expected, atol=atol)
