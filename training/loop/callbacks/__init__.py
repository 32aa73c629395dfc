"""The callbacks that every run has. None of them changes what the model learns."""
