-- stall.c's meter under DEPTH distinct functions, for half a second: stall.lua DEPTH ./libstall.so
-- As in real modules, half are called as upvalues and half as fields.
local lines = {"local meter = ...", "local module = {}"}
local callee = "meter"
for depth = 1, tonumber(arg[1]) do
  local name = (depth % 2 == 0 and "level_" or "module.level_") .. depth
  lines[#lines + 1] = ("%sfunction %s()\n  %s()\nend"):format(
    depth % 2 == 0 and "local " or "", name, callee)
  callee = name
end
lines[#lines + 1] = ("%s()"):format(callee)
assert((loadstring or load)(table.concat(lines, "\n"), "@levels.lua"))(
  assert(package.loadlib(arg[2], "stall_meter_for_half_a_second")))
