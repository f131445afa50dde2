"""From typed columns to the matrix that an algorithm reads."""
