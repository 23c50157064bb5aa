"""One loop for both stages, and the run folder around it."""
