"""Log the success rate of training episodes, by the same rule as in validation and tests."""

from stable_baselines3.common.callbacks import BaseCallback

from ....wrappers.task_score import TASK_CONTINUES, success_of


class SuccessRateCallback(BaseCallback):
    """Makes `rollout/success_rate` a share of all episodes. SB3 leaves out those with no `is_success`."""

    def _on_step(self) -> bool:
        dones, infos = self.locals.get("dones"), self.locals.get("infos", ())
        successes, episodes = self.model.ep_success_buffer, self.model.ep_info_buffer
        if dones is None or not dones.any() or successes is None or episodes is None:
            return True
        last_infos = [infos[env] for env in dones.nonzero()[0].tolist()]
        outcomes = [None if TASK_CONTINUES in info else success_of(info) for info in last_infos]
        if not successes:
            if all(outcome is None for outcome in outcomes):
                return True
            successes.extend([False] * len(episodes))  # the episodes before the first one that reported an outcome
        for info, outcome in zip(last_infos, outcomes):
            info["is_success"] = None if TASK_CONTINUES in info else bool(outcome)
        return True
