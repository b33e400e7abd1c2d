"""Waits in each way. Starting a thread or a child waits too, so that is done outside."""
import os
import socket
import subprocess
import threading
import time


def soon(action):
    threading.Timer(0.4, action).start()


def on_sleep():
    time.sleep(0.1)


def on_lock(lock):
    lock.acquire()


def on_socket(ours):
    ours.recv(1)


def on_pipe(ours):
    os.read(ours, 1)


def on_child(child):
    child.wait()


def on_disk():
    with open("written", "wb", buffering=0) as file:
        for _ in range(20):
            file.write(bytes(1 << 20))
            os.fsync(file.fileno())


for _ in range(5):
    threading.Thread(target=threading.Event().wait, name="idler", daemon=True).start()
on_sleep()
lock = threading.Lock()
lock.acquire()
soon(lock.release)
on_lock(lock)
ours, theirs = socket.socketpair()
soon(theirs.close)
on_socket(ours)
ours, theirs = os.pipe()
soon(lambda: os.close(theirs))
on_pipe(ours)
on_child(subprocess.Popen(["sleep", "0.4"]))
on_disk()
