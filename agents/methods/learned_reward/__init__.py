"""What GAIL and AIRL share: feeding an algorithm a learned reward in place of the task's."""
