"""Google Research Football, with football-paris's features, masks and reward."""
