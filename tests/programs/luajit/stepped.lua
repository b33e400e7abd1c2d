-- A short stretch for single_step, with every way into and out of a call. First it writes each
-- chain of calls that a hook sees to the file `chains`. With -joff it is all interpreted.
local ffi = require "ffi"
local support = require "support"
local C = support.C

local function leaf(x) return x % 7 + math.floor(x / 3) + math.sin(x) + #{x} end
local function varargs(...) return leaf(...) + select("#", ...) end
local function tail(x) return leaf(x) end
local function recurse(depth) return depth > 0 and recurse(depth - 1) + 1 or 0 end
local object = setmetatable({}, {
  __index = function(_, key) return leaf(key) + 1 end,
  __call = function(_, x) return leaf(x) + 1 end,
  __concat = function() return leaf(1) + 1 end})
local function called_back() leaf(1) end
local callback = ffi.cast("void (*)(void)", called_back)
local function body() while true do leaf(2) coroutine.yield() leaf(3) support.yield() end end
local thread = coroutine.create(body)

local function hot(rounds)
  local sum = 0
  for i = 1, rounds do
    sum = sum + leaf(i) + varargs(i) + tail(i)
    if i % 4 == 0 then sum = sum + object[i] end
    C.leaf_0(1)
  end
  return sum
end

local function resume() coroutine.resume(thread) end

-- Most of these are written in assembler, each with its own use of the registers.
local list = {1, 2, key = 3}
local function built_ins()
  for _ in ipairs(list) do leaf(1) end
  for _ in pairs(list) do leaf(1) end
  local _ = math.modf(leaf(1)) -- by now, L->base is of a call that has ended
  _ = {next(list), rawget(list, 1), type(1), tostring(1), tonumber("1"), getmetatable(list),
             math.modf(1.5), math.frexp(3), math.log(2), math.max(1, 2), 2 ^ list[1], #list,
             ("text"):sub(2, 3), ("text"):upper(), ("text"):byte(), bit.bor(1, 2), assert(1)}
end

local function fail() error(list) end

local function work()
  built_ins()
  leaf(1)
  xpcall(varargs, fail, 1, 2)
  pcall(object, 1)
  hot(9)
  recurse(3)
  local _ = object(1), object .. "text"
  pcall(called_back)
  support.call(called_back)
  support.pcall(object, 1)
  C.ffi_call_back(callback)
  resume()
  resume()
end

local function run(mark)
  mark()
  work()
  mark()
end

local chains = {}
local function hook()
  local chain = support.backtrace(2)
  chains[coroutine.running() and "main chunk\trun\twork\tresume\t" .. chain or chain] = true
end
debug.sethook(hook, "", 1)
run(os.clock)
debug.sethook()
local file = io.open("chains", "w")
for chain in pairs(chains) do file:write(chain, "\n") end
file:close()

for _ = 1, 300 do hot(9) end
collectgarbage()
collectgarbage("stop")
run(support.mark)
