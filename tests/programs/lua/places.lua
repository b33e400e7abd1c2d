-- places.lua PLACE...: goes to each place, prints its backtrace and spins there.
-- It does the same in every version, so what 5.4 prints holds for all.
local native = require "native"
local backtrace = require "backtrace"
local load = loadstring or load
local places = {}

-- Calls the function that it returns on the same line: here()().
function here()
  if coroutine.running() then io.write(backtrace.text(2, true) .. "\n") end
  return native.spin
end

local function resume(thread)
  table.insert(backtrace.resumers, (coroutine.running()))
  assert(coroutine.resume(thread))
  table.remove(backtrace.resumers)
end

function global_function() here()() end
local function upvalue_function() here()() end
local shop = {cart = {}}
function shop.total() here()() end
function shop.cart.add() here()() end
function shop.cart:clear() here()() end
package.loaded.shop = shop
package.loaded.lone = function() here()() end

function places.names()
  local function local_function(...) here()() end
  local alias, total, list = global_function, shop.total, {upvalue_function}
  global_function()
  alias()
  total()
  package.loaded.lone()
  upvalue_function()
  local_function(1 < 2, {}, function() return alias end)
  shop.cart.add(list and 1 or 2)
  shop.cart:clear()
  list[#list]();
  (list.missing or shop.cart.add)();
  (list.missing or shop.cart):clear();
  (function() here()() end)()
  local function tail() return upvalue_function() end
  local function tail_to_global() return global_function() end
  tail()
  tail_to_global()
  local function first_register()
    upvalue_function(function() return alias, total end)
  end
  first_register()
end

function places.metamethods()
  local function event() here()() return 1 end
  local meta = {__index = event, __newindex = event, __add = event, __unm = event, __eq = event,
                __lt = event, __le = event, __concat = event, __call = event, __mod = event}
  local a, b = setmetatable({}, meta), setmetatable({}, meta)
  local _ = a.key
  a.key = 1
  _ = a + 1
  _ = a % b
  _ = -a
  _ = a == b
  _ = a < b
  _ = a <= b
  _ = a .. b
  a()
  for _ in function() here()() end do end
end

function places.chunks()
  native.call(load("here()()"))
  native.call(load("local x\nhere()()"))
  native.call(load("here()()", "=named"))
  -- Lines far apart, and more instructions, locals and constants than a short form can hold.
  local long = {"local t, f = {}, ..."}
  for i = 1, 300 do long[#long + 1] = ("t.key%d = %d.5"):format(i, i) end
  for i = 1, 100 do long[#long + 1] = ("local v%d = f"):format(i) end
  long[#long + 1] = ("\n"):rep(200) .. "t.late = f\nt.late()\nt:late()\nv77()"
  load(table.concat(long, "\n"), "@long.lua")(upvalue_function)
end

local function through_c(depth)
  if depth == 0 then here()() else native.call(through_c, depth - 1) end
end

function places.callbacks()
  through_c(3)
  through_c(60)
  table.sort({1, 2}, function() here()() end)
end

function places.errors()
  local function thrower(depth)
    if depth == 0 then here()() error("thrown") end
    native.call(thrower, depth - 1)
  end
  assert(not pcall(thrower, 2))
  here()()
  xpcall(function() thrower(0) end, function() here()() end)
end

function places.coroutines()
  local function pauser() coroutine.yield() here()() through_c(1) end
  local inner = coroutine.create(function() here()() pauser() here()() end)
  local outer = coroutine.create(function() resume(inner) coroutine.yield() resume(inner) end)
  resume(outer)
  here()()
  resume(outer)
end

function places.deep()
  function shop.descend(depth)
    if depth == 0 then here()() else shop.descend(depth - 1) end
  end
  shop.descend(1000)
end

function places.late_module()
  package.preload.late = function()
    local late = {}
    function late.work() here()() end
    function late.start() late.work() end
    late.start()
    return late
  end
  require("late").start()
end

-- From 5.3.
function places.yield_across_pcall()
  local function pauser() coroutine.yield() here()() through_c(1) end
  local lazy = setmetatable({}, {__index = function() pauser() end})
  local thread = coroutine.create(function()
    pcall(function() local _ = lazy.key here()() end)
    here()()
  end)
  resume(thread)
  resume(thread)
end

-- Only 5.4.
function places.close()
  load("local x <close> = ...", "=closer")(setmetatable({}, {__close = upvalue_function}))
end

-- 5.1 cannot name its main thread to debug.getinfo, so all runs in a coroutine.
local wanted = {...}
native.warm_up()
local thread = coroutine.create(function()
  for _, name in ipairs(wanted) do places[name]() end
end)
assert(coroutine.resume(thread))
