"""How far the flow has got: in time, in event time, and towards the end of its input."""
