"""Text cells, read by a declared type."""
