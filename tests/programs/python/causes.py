"""Waits for a tenth of a second in each way."""
import os
import socket
import subprocess
import threading
import time


def soon(action):
    threading.Timer(0.1, action).start()


def on_sleep():
    time.sleep(0.1)


def on_lock():
    lock = threading.Lock()
    lock.acquire()
    soon(lock.release)
    lock.acquire()


def on_socket():
    ours, theirs = socket.socketpair()
    soon(theirs.close)
    ours.recv(1)


def on_pipe():
    ours, theirs = os.pipe()
    soon(lambda: os.close(theirs))
    os.read(ours, 1)


def on_child():
    subprocess.Popen(["sleep", "0.15"]).wait()


def on_disk():
    with open("written", "wb", buffering=0) as file:
        for _ in range(20):
            file.write(bytes(1 << 20))
            os.fsync(file.fileno())


for _ in range(5):
    threading.Thread(target=threading.Event().wait, name="idler", daemon=True).start()
for wait in on_sleep, on_lock, on_socket, on_pipe, on_child, on_disk:
    wait()
