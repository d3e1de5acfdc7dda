"""Submit a job over AMQP with pika, and print Warren's reply. It needs no database access."""
import json
import os
import uuid

import pika

connection = pika.BlockingConnection(pika.URLParameters(os.environ["WARREN_AMQP_URL"]))
channel = connection.channel()
channel.confirm_delivery()  # basic_publish now returns once the broker has the request on disk
replies = channel.queue_declare("", exclusive=True).method.queue

channel.basic_publish(
    exchange=os.environ.get("WARREN_NAMESPACE", "warren") + ".submit",
    routing_key="",
    body=json.dumps({"kind": "greet", "args": "pika", "key": "record:42"}),
    properties=pika.BasicProperties(delivery_mode=2, message_id=str(uuid.uuid4()), reply_to=replies),
    mandatory=True,
)
_, _, reply = next(channel.consume(replies, auto_ack=True, inactivity_timeout=30))
print(json.loads(reply)["id"])
connection.close()
