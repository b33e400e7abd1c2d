-- stall.c's meter under DEPTH distinct Lua functions: stall.lua SECONDS DEPTH ./libstall.so
local ffi = require "ffi"
ffi.cdef "void stall_meter(long milliseconds);"
local library = ffi.load(arg[3])

-- As in real modules, half are called as upvalues and half as fields.
local lines = {"local library, milliseconds = ...", "local module = {}"}
local callee = "library.stall_meter"
for depth = 2, tonumber(arg[2]) do
  local name = (depth % 2 == 0 and "level_" or "module.level_") .. depth
  lines[#lines + 1] = ("%sfunction %s(milliseconds)\n  %s(milliseconds)\nend"):format(
    depth % 2 == 0 and "local " or "", name, callee)
  callee = name
end
lines[#lines + 1] = ("return %s(milliseconds)"):format(callee)
assert(loadstring(table.concat(lines, "\n"), "@levels.lua"))(library, arg[1] * 1000)
