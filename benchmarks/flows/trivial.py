def add_one(number):
    return number + 1


def status_class(event):
    return event["status"] // 100


async def status_class_async(event):
    return status_class(event)
