"""The one way to read what people write. Nothing here imports pydantic, so the gate starts quickly."""
