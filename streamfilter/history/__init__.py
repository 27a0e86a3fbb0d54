"""What happened: readings, changes, gaps and labels, kept in the store."""
