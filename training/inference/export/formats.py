"""`export_policy`, which chooses the format by the file's extension."""

import io
from pathlib import Path

from ...common.errors import InputError, user_path
from ...common.plugins import require_extra
from ...runs.user_files import check_output, write_output
from ..policy import Policy


def check_export(policy: object, path: Path) -> None:
    """Raise InputError if the policy cannot be exported to this path."""
    if not isinstance(policy, Policy):
        raise InputError(f"{policy} is not a run, so it has no network to export. Name a run or a checkpoint.")
    algorithm = policy.plan.algorithm
    if "export" not in algorithm.capabilities:
        raise InputError(
            f"A policy of {algorithm.name} is more than one network, so it has no export. Use manege.load_policy."
        )
    if policy.guide is not None:
        switch = next(method.name for method in policy.plan.methods if method.acting_keys)
        raise InputError(
            f"With algo.{switch}, a planner may overrule the network, and an export holds only the network. "
            f"Add --set algo.{switch}=false, or use manege.load_policy."
        )
    if path.suffix.lower() not in (".zip", ".onnx"):
        raise InputError(f"--export {path} has an unknown extension. End its name in .zip, for SB3, or .onnx.")
    check_output(path, "--export")
    if path.suffix.lower() == ".onnx":
        require_extra("onnxscript", "onnx", "Exporting to .onnx")


def export_policy(policy: Policy, path: str | Path) -> None:
    """Write the policy as an SB3 `.zip` or an `.onnx` file, which gives the same deterministic actions."""
    path, content = user_path(path), io.BytesIO()
    check_export(policy, path)
    policy = policy.on_cpu()
    if path.suffix.lower() == ".zip":
        from .sb3_zip import write_zip

        write_zip(policy, content)
    else:
        from .onnx_graph import write_onnx

        write_onnx(policy, content)
    write_output(path, content.getvalue())
