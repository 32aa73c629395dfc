"""A run is data: what its stored settings name outside of it takes effect only with this user's consent."""
