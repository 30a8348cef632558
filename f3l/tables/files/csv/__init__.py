"""CSV and its kin: the separator, the header and the grid of cells."""
