"""For testing units and flows without waiting."""

from flowkit.testing.bench import Bench

__all__ = ["Bench"]
