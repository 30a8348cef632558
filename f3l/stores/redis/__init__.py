"""Events in Redis. docs/stores.md describes the format, and what is assumed of the server."""
