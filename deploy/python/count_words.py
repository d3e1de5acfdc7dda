"""A command handler: its args come on standard input, and what it prints is the job's result."""
import json
import os
import sys

match json.load(sys.stdin):
    case {"text": str(text)}:
        json.dump({"words": len(text.split())}, sys.stdout)
    case _:
        print('the args must be like {"text": "some words"}', file=sys.stderr)
        sys.exit(os.EX_DATAERR)  # 65 fails the job for good: a retry would get the same args
