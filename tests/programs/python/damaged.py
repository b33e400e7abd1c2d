"""Spins under a frame whose link to its caller is damaged: damaged.py cyclic|wild"""
import ctypes
import os
import sys

import native

FRAME_IN_OBJECT = 24
PREVIOUS_IN_FRAME = 48 if sys.version_info < (3, 12) else 8


def damaged():
    frame = ctypes.c_size_t.from_address(id(sys._getframe()) + FRAME_IN_OBJECT).value
    link = ctypes.c_size_t.from_address(frame + PREVIOUS_IN_FRAME)
    link.value = frame if sys.argv[1] == "cyclic" else 0x10
    native.spin(30)
    os._exit(0)


damaged()
