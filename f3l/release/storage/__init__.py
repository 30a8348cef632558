"""The registry's database: its address, its transactions, and what is read from and written to its tables."""
