"""hGAIL's hierarchy: a GAN draws the birdview from cameras and a sparse route, and the policy drives by that."""
