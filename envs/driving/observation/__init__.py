"""What the policy and a video see, computed from the world state."""
