import signal
import sys
from contextlib import suppress

from flowkit.gc_tuning import collect_rarely
from flowkit_editor.worker.channel import Channel
from flowkit_editor.worker.job import run_job

signal.signal(signal.SIGINT, lambda *_: None)  # the server hears it too, and says when to stop
collect_rarely()
channel = Channel()
ended = run_job(channel.receive_job(), channel)
with suppress(OSError):  # the server has gone
    sys.stdout.flush()  # now, since a process that is slow to exit is killed
channel.send(ended)
