"""Choosing a format by the file's ending."""

import io
from pathlib import Path

from ..errors import InputError
from ..plugins import require_extra
from ..policy import Policy
from ..runs.files import write_atomically


def check_export(policy: Policy | str, path: Path) -> None:
    if isinstance(policy, str):
        raise InputError(f"{policy} has no network to export. Name a run or a checkpoint.")
    if policy.settings.algorithm == "mpc":
        raise InputError("A planner is a search, not one network, so it has no export. Use manege.load_policy.")
    if policy.settings.algorithm == "dmc" or policy.settings.environment == "doudizhu":
        raise InputError("This policy scores a list of legal actions, which has no export. Use manege.load_policy.")
    if path.suffix.lower() not in (".zip", ".onnx"):
        raise InputError(f"--export {path} has no known ending. End its name in .zip, for SB3, or .onnx.")
    if path.suffix.lower() == ".onnx":
        require_extra("onnxscript", "onnx", "Exporting to .onnx")


def export_policy(policy: Policy, path: str | Path) -> None:
    """Write an SB3 `.zip` or an `.onnx` file that gives the policy's deterministic actions."""
    path, content = Path(path), io.BytesIO()
    check_export(policy, path)
    policy = policy.on_cpu()
    if path.suffix.lower() == ".zip":
        from .sb3_zip import write_zip

        write_zip(policy, content)
    else:
        from .onnx_graph import write_onnx

        write_onnx(policy, content)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content.getvalue())
