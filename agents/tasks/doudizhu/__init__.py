"""Networks for Dou Dizhu."""
