"""Networks for football."""
