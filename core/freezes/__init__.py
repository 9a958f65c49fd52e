"""The freeze file, edits to it and requests for them. This file stays empty, so the gate starts quickly."""
