"""Customers manage their own report schedules and reminders. What is due goes to outbox.jsonl.

    uvicorn app:app --workers 2

Every worker takes requests. One runs the flow, and another takes over if that one dies.
"""

import os
from contextlib import asynccontextmanager

from fastapi import FastAPI, HTTPException
from fastapi.responses import JSONResponse
from pydantic import AwareDatetime, BaseModel

import flowkit
from flowkit_units import Delay, Scheduler, Sink

STATE = os.environ.get("FLOWKIT_STATE", "shop.db")

flow = flowkit.Flow("shop")
outbox = flow.add_unit("Outbox", Sink(path="outbox.jsonl"))
flow.add_unit("Reports", Scheduler(key="customer", cron_field="cron")) >> outbox
flow.add_unit("Remind", Delay(until="at", key=["customer", "name"])) >> outbox

shop = flowkit.connect(flow, state=STATE)
reports = shop.schedules("Reports")


@asynccontextmanager
async def lifespan(app):
    async with flow.running(state=STATE):
        yield


app = FastAPI(lifespan=lifespan)


class Report(BaseModel):
    cron: str
    timezone: str = "UTC"
    plan: str = "free"


class Reminder(BaseModel):
    at: AwareDatetime
    text: str


# Routes. A real app would first check who is asking.


@app.exception_handler(flowkit.FlowError)
def refuse(request, error):
    return JSONResponse({"detail": str(error)}, status_code=422)


@app.put("/customers/{customer}/report")
def set_report(customer: str, report: Report):
    fields = {"plan": report.plan}
    return reports.set(customer, cron=report.cron, timezone=report.timezone, fields=fields)


@app.get("/customers/{customer}/report")
def get_report(customer: str):
    if entry := reports.get(customer):
        return entry
    raise HTTPException(404)


@app.delete("/customers/{customer}/report", status_code=204)
def delete_report(customer: str):
    reports.delete(customer)


@app.post("/customers/{customer}/report/pause")
def pause_report(customer: str):
    return reports.pause(customer)


@app.post("/customers/{customer}/report/unpause")
def unpause_report(customer: str):
    return reports.unpause(customer)


@app.get("/customers/{customer}/report/history")
def past_reports(customer: str):
    return shop.history(unit="Reports", key=customer)


@app.put("/customers/{customer}/reminders/{name}", status_code=202)
async def set_reminder(customer: str, name: str, reminder: Reminder):
    await shop.send_async("Remind.in", {"customer": customer, "name": name, **dict(reminder)})


@app.delete("/customers/{customer}/reminders/{name}", status_code=202)
async def cancel_reminder(customer: str, name: str):
    await shop.send_async("Remind.cancel", {"customer": customer, "name": name})
