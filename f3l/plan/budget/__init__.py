"""Budgets: what a value counts in a request, and how a run drops those that are over."""
