"""Logs in on bare connections, which never reconnect, and prints what becomes of each.

The argument is a JSON list. Each has a "name", librdkafka's "settings", and perhaps a "request" in hex to send once it
has logged in. The lines are "NAME open", "NAME answered" and "NAME closed".
"""

import base64
import contextlib
import hashlib
import hmac
import json
import socket
import ssl
import struct
import sys
import threading

SASL_HANDSHAKE, API_VERSIONS, SASL_AUTHENTICATE = 17, 18, 36


def receive(stream):
    size = stream.read(4)
    if len(size) < 4:
        raise ConnectionError
    return stream.read(int.from_bytes(size))[4:]


def call(stream, key, version, body=b""):
    stream.write(struct.pack(">ihhih", 10 + len(body), key, version, 0, -1) + body)
    stream.flush()
    answer = receive(stream)
    assert answer[:2] == b"\0\0", answer
    return answer[2:]


def say(stream, message):
    answer = call(stream, SASL_AUTHENTICATE, 0, struct.pack(">i", len(message)) + message.encode())
    return answer[2 + max(0, int.from_bytes(answer[:2], signed=True)) + 4 :].decode()


def scram(stream, user, password):
    first = f"n={user},r=nonce"
    challenge = say(stream, f"n,,{first}")
    fields = dict(field.split("=", 1) for field in challenge.split(","))
    salted = hashlib.pbkdf2_hmac("sha512", password.encode(), base64.b64decode(fields["s"]), int(fields["i"]))
    key, last = hmac.digest(salted, b"Client Key", "sha512"), f"c=biws,r={fields['r']}"
    signature = hmac.digest(hashlib.sha512(key).digest(), f"{first},{challenge},{last}".encode(), "sha512")
    proof = bytes(a ^ b for a, b in zip(key, signature, strict=True))
    say(stream, f"{last},p={base64.b64encode(proof).decode()}")


def log_in(settings):
    host, port = settings["bootstrap.servers"].split(":")
    connection = socket.create_connection(("127.0.0.1", int(port)))
    if settings["security.protocol"].endswith("SSL"):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(settings["ssl.ca.location"])
        if certificate := settings.get("ssl.certificate.location"):
            context.load_cert_chain(certificate)
        connection = context.wrap_socket(connection, server_hostname=host)
    stream = connection.makefile("rwb")
    if mechanism := settings.get("sasl.mechanism"):
        call(stream, SASL_HANDSHAKE, 1, struct.pack(">h", len(mechanism)) + mechanism.encode())
        if mechanism == "OAUTHBEARER":
            say(stream, f"n,,\1auth=Bearer {settings['token']}\1\1")
        elif mechanism == "PLAIN":
            say(stream, f"\0{settings['sasl.username']}\0{settings['sasl.password']}")
        else:
            scram(stream, settings["sasl.username"], settings["sasl.password"])
    call(stream, API_VERSIONS, 0)
    return stream


def hold(name, settings, request=""):
    def tell(what):
        sys.stdout.write(f"{name} {what}\n")
        sys.stdout.flush()

    with contextlib.suppress(OSError):
        stream = log_in(settings)
        stream.write(bytes.fromhex(request))
        stream.flush()
        tell("open")
        while True:
            receive(stream)
            tell("answered")
    tell("closed")


for held in json.loads(sys.argv[1]):
    threading.Thread(target=hold, kwargs=held).start()
