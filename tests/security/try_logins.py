"""Writes a record to "orders" with each of some librdkafka configurations, and prints what came of it.

The argument is a JSON list of configurations, in which "token" is an OAuth token. The output is one line for each:
"ok", or the first error.
"""

import json
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

from confluent_kafka import Producer


def attempt(settings):
    outcomes = []

    def note(error, _message=None):
        outcomes.append("ok" if error is None else f"{error.name()}: {error.str()}")

    if token := settings.pop("token", None):
        settings["oauth_cb"] = lambda _: (token, time.time() + 3600)
    producer = Producer(settings | {"error_cb": note, "broker.address.family": "v4", "log_level": 0})
    producer.produce("orders", f"hello {uuid.uuid4()}", on_delivery=note)
    while not outcomes:
        producer.poll(0.1)
    producer.purge()
    return " ".join(outcomes[0].split())


with ThreadPoolExecutor(8) as pool:
    for outcome in pool.map(attempt, json.loads(sys.argv[1])):
        print(outcome)
