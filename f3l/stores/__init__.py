"""Where events are kept, and how they reach the core."""
