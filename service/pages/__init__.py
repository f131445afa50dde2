"""HTML for people: the index and the reports."""
