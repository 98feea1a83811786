"""The first-stage models that both families fit: built in, or a user's own learner."""
