"""The `score` job, which evaluates the predictions of a user's own model."""
