-- traces.lua SECONDS: hot loops, whose calls are inlined in traces. Each leaf_N is called from one
-- place, and the first round prints N and the backtrace there. The first two test their
-- results, as real bindings do, which has the trace keep a snapshot for each.
local support = require "support"
local C = support.C
local is_first_round = true

local function note(number)
  if is_first_round then print(number .. "\t" .. support.backtrace(2, true)) end
end

local function first() note(1) if C.leaf_1(3000) < 0 then error() end end
local function second() note(2) if C.leaf_2(3000) < 0 then error() end end
local function both()
  first()
  second()
end

local Number = {__add = function() note(3) C.leaf_3(3000) end}
local number = setmetatable({}, Number)
local function varargs(...) note(4) C.leaf_4(3000) return ... end
local function protected() note(5) C.leaf_5(3000) end
local function rare() note(6) C.leaf_6(9000) end

local function straight(rounds)
  for _ = 1, rounds do both() end
end

local function winding(rounds)
  for i = 1, rounds do
    local _ = number + 1
    varargs(i)
    pcall(protected)
    if i % 3 == 1 then rare() end
  end
end

local function parity(n)
  if n % 2 == 0 then return n / 2 end
  return 3 * n + 1
end

local function collatz(n)
  while n > 1 do n = parity(n) end
end

local function allocate(rounds)
  for i = 1, rounds do support.kept = {tostring(i)} end
end

local rounds = 1
repeat
  straight(rounds)
  winding(rounds)
  for n = 1, 10 * rounds do collatz(n) end
  allocate(rounds * 10)
  is_first_round, rounds = false, 1000
until os.clock() > tonumber(arg[1])
C.leaf_0(1e8) -- names are read from the live process
