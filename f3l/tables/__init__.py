"""Users' tables, in memory or in files, as typed columns."""
