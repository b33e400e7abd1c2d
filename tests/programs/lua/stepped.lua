-- Enters and leaves frames in every way, between two marks that tell a stepper where to look.
local native = require "native"

local function leaf() return 1 end
local function maker() return leaf, {} end
local function varargs(...) leaf() return ... end
local function tailed() leaf() end
local function tailer() return tailed() end
local function callback() maker() end
local function thrower() error() end
local function failing() thrower() end
local function pauser() coroutine.yield() leaf() end
local function body() pauser() end
local function iterator(_, done) if not done then return leaf() end end
local object = setmetatable({}, {__index = function() return (leaf()) end})

local function nester(depth) if depth > 0 then native.call(nester, depth - 1) end end
local function looper(count) if count > 0 then return looper(count - 1, leaf, leaf) end end
local function grower(depth) if depth > 0 then grower(depth - 1) end end
local function growing() grower(7) end

local function work()
  varargs(1, 2)
  tailer()
  native.call(callback)
  pcall(failing)
  local _ = object.key
  for _ in iterator do maker() end
  local resume = coroutine.wrap(body)
  resume()
  resume()
  nester(2)
  looper(1)
  coroutine.wrap(growing)()
end

collectgarbage("stop")
work()
native.mark()
work()
native.mark()
