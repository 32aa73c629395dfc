"""DAgger (Ross et al. 2011): cloning, on the states that the learner itself visits."""
