"""Work for later. A job is a name from `app.JOBS` and JSON arguments."""
