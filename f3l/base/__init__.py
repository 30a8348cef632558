"""What every layer shares: errors, limits, wording, durations and forks."""
