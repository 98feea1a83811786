"""The selection correction around users' own learners."""
