"""OpenDRIVE files, in OpenDRIVE's own right-handed frame."""
