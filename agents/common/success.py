"""What a task reports of an episode's success."""

from typing import Any


def reported_success(last_info: dict[str, Any]) -> bool | None:
    """None if it reports nothing. This must agree with `wrappers.task_score.success_of`, which agents do not import."""
    success = last_info.get("measures", {}).get("success", last_info.get("is_success"))
    return None if success is None else bool(success)
