"""Events in Redis. docs/redis.md describes the format, and what is assumed of the server."""
