"""stall.c's meter under DEPTH distinct functions: stall_distinct.py SECONDS DEPTH LIBRARY"""
import ctypes
import sys

meter = ctypes.PyDLL(sys.argv[3]).stall_meter
milliseconds = ctypes.c_long(int(float(sys.argv[1]) * 1000))
depth = int(sys.argv[2])

for level in range(1, depth + 1):
    call = f"level_{level + 1}()" if level < depth else "meter(milliseconds)"
    exec(f"def level_{level}():\n    {call}")
exec("level_1()")
