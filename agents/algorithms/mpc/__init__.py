"""Model-predictive control as an SB3 policy, with a forecaster and a sampler that learn."""
