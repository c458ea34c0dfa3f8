"""APScheduler's usual jobs: two that are written in the code, and others added at run time."""

import logging

from flowkit import Flow
from flowkit_units import Job, Scheduler

flow = Flow("jobs")


# add_job(digest, "cron", day_of_week="mon-fri", hour=9, coalesce=True, misfire_grace_time=3600)
@flow.every("0 9 * * MON-FRI", timezone="Europe/Madrid", catch_up="latest", catch_up_window="1h")
def digest(tick):
    logging.info("The digest of %s is sent.", tick["time"].date())


# add_job(poll, "interval", minutes=5, max_instances=1)
@flow.every("5m", overlap="skip", catch_up="none")
def poll(tick):
    logging.info("The mailbox is empty.")


def report(tick):
    logging.info("The %s report of %s is sent.", tick["plan"], tick["id"])


# add_job(report, CronTrigger.from_crontab(cron), id=..., kwargs=..., replace_existing=True) is
# connect("jobs").schedules("Reports").set(id, cron=cron, fields={"plan": "pro"})
reports = flow.add_unit("Reports", Scheduler(key="id", cron_field="cron", overlap="skip"))
reports >> Job(call=report, concurrency=10)
