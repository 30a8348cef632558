"""A batch's columns, and the types in which a store keeps them."""
