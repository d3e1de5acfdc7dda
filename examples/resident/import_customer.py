"""A resident handler: it starts once, and then takes one job a line."""
import json
import sys

answers = open(3, "w", buffering=1)
for line in sys.stdin:
    email = json.loads(line)["args"]["email"].strip().lower()
    if "@" in email:
        print(json.dumps({"result": email}), file=answers)
    else:
        print(json.dumps({"error": f"{email} is no address", "permanent": True}), file=answers)
