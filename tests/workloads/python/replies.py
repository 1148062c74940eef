"""A service that keeps the reply to every request, for Documentation/recipes.md."""

import time

replies = {}


def handle(request_id):
    replies[request_id] = f"reply to request {request_id}. " * 200


print("ready", flush=True)
for request_id in range(100000):
    handle(request_id)
    if request_id % 10 == 0:
        time.sleep(0.03)
