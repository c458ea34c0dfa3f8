"""Where a flow's state lives: SQLite, PostgreSQL or MySQL behind one synchronous interface.

The store deals only in bytes, and any thread may call it.
"""

from flowkit.store.index import Index
from flowkit.store.leases import Lease
from flowkit.store.notifications import Notifications, Polling
from flowkit.store.opening import canonical, open_store
from flowkit.store.records import Archive, Checkpoint, DeadLetter, Deposed, Message, Row, StoreError
from flowkit.store.schema import FORMAT_VERSION
from flowkit.store.store import Store

__all__ = [
    "FORMAT_VERSION",
    "Archive",
    "Checkpoint",
    "DeadLetter",
    "Deposed",
    "Index",
    "Lease",
    "Message",
    "Notifications",
    "Polling",
    "Row",
    "Store",
    "StoreError",
    "canonical",
    "open_store",
]
