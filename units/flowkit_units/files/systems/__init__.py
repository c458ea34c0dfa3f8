"""The local disk and object storage, behind one interface."""
