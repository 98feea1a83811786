"""The built-in regression: ramps of the columns and their products, chosen forward, then ridge."""
