"""What a definition alone tells: its footprint, how its cost grows, and how it differs from another."""
