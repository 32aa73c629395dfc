"""hGAIL's hierarchy: a GAN generates the birdview from cameras and a sparse route, and the policy drives by it."""
