"""Local linear regression: kernel sums, the smoother and its bandwidth."""
