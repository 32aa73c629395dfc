"""What the car's cameras see in the embedded world."""
