"""Values and arrays as the canonical Arrow layout of a declared type."""
