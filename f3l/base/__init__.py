"""What every layer shares: errors, limits, wording, durations, cached properties and forks."""
