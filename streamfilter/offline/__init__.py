"""Running a model over recorded data, and explaining it."""
