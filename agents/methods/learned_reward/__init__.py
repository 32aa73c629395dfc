"""What GAIL and AIRL share: putting a learned reward in place of the task's."""
