"""From the terms of a body to the nodes that they stand for."""
