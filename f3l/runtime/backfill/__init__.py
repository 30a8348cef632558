"""Training sets: a plan's features for every row of a spine."""
