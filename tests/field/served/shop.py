"""A WSGI application that spends its time as they do: in JSON, hashes and compression."""
import hashlib
import json
import time
import zlib


def catalogue():
    return [{"id": number, "tag": hashlib.sha256(b"%d" % number).hexdigest()}
            for number in range(300)]


def serve(environment, start_response):
    time.sleep(0)  # under gevent, this switches greenlets
    body = zlib.compress(json.dumps(catalogue()).encode())
    start_response("200 OK", [("Content-Length", str(len(body)))])
    return [body]
