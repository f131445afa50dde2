"""The learners and their evaluation. Internal; knows nothing of HTTP, databases or files."""
