-- churn.lua SECONDS: loads, runs and frees chunks that differ only in their functions' names, so
-- that each takes the place of an earlier one. A function called anything_N calls only leaf_N.
local support = require "support"
local SOURCE = [[
local C, rounds, object = ...
local function upvalue_N() C.leaf_N(3000) end
function object.field_N() upvalue_N() end
local function local_N() for _ = 1, rounds do object.field_N() end end
local_N()
]]

local generation = 0
repeat
  generation = generation + 1
  local source = SOURCE:gsub("_N", "_" .. generation % 7)
  local rounds = generation % 50 < 2 and 15000 or 300
  loadstring(source, "=churned")(support.C, rounds, {})
  jit.flush()
  collectgarbage()
  collectgarbage()
until os.clock() > tonumber(arg[1])
