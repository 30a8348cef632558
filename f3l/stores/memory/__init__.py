"""Events in the serving process."""
