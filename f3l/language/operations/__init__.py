"""Operators and builtins: their arguments, their nodes, and what is said where they are misused."""
