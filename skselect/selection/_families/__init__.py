"""Outcome families: how an outcome's error is distributed, jointly with the selection rule's."""
