"""Deep Monte Carlo, for any task whose legal actions come with features."""
