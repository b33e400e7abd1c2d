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
end

collectgarbage("stop")
work()
native.mark()
work()
native.mark()
