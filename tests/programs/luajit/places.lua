-- places.lua PLACE...: at each place, prints the backtrace and spins in the C function burn.
local ffi = require "ffi"
local support = require "support"
local MILLISECONDS = 25
local places = {}

local function spin()
  print(support.backtrace(1, true)) support.burn(MILLISECONDS)
end

local function spin_in_ffi()
  print(support.backtrace(1, true)) support.C.ffi_burn(MILLISECONDS)
end

function global_function() spin() end

function places.names()
  local function helper() spin() end
  local shop = {}
  function shop.total() spin() end
  function shop:add() spin() end
  local function varargs(...) spin() return ... end
  local function tail_caller() return helper() end
  local café = function() spin() end
  helper()
  global_function()
  shop.total()
  shop:add()
  varargs(1, 2, 3)
  tail_caller()
  café()
  helper(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, tostring(21));
  ({helper})[1]()
  for _ in function() spin() end do end
end

function places.metamethods()
  local meta = {}
  for name in ("index newindex add mod pow unm concat eq lt le call"):gmatch("%S+") do
    meta["__" .. name] = function() spin() end
  end
  local a, b = setmetatable({}, meta), setmetatable({}, meta)
  a.key = a.key
  local _ = {a + 1, 1 % a, a ^ b, -a, a .. b, a == b, a < b, a <= b}
  a()
  local point = ffi.metatype("struct { int x; }", {__add = function() spin() end})
  _ = point() + 1
end

function places.chunks()
  loadstring("local spin = ... spin()")(spin)
  loadstring("local spin = ...\nspin()")(spin)
  loadstring("local spin = ... spin()", "=named")(spin)
  loadstring("local spin = ..." .. ("\n"):rep(300) .. "spin()", "@long.lua")(spin)
  loadstring("local spin = ..." .. ("\n"):rep(70000) .. "spin()", "@longer.lua")(spin)
end

function places.callbacks()
  local function nest(depth)
    if depth > 0 then support.call(nest, depth - 1) else spin() end
  end
  nest(40)
  table.sort({1, 2}, function() spin() end)
  string.gsub("a", "a", function() spin() end)
end

function places.ffi()
  spin_in_ffi()
  support.C.ffi_call_back(function()
    spin()
    support.C.ffi_call_back(function() spin_in_ffi() end)
  end)
end

function places.errors()
  local function fail() support.call(function() error("failed") end) end
  local function guarded()
    pcall(fail)
    spin()
    support.pcall(fail)
    spin()
  end
  pcall(guarded)
  xpcall(fail, function() spin() end)
  xpcall(function() for _ = nil, 1 do end end, function() spin() end)
end

function places.coroutines()
  local inner = coroutine.create(function()
    spin()
    pcall(function() coroutine.yield() spin() support.yield() spin() end)
  end)
  local outer = coroutine.wrap(function()
    support.note_resumer() coroutine.resume(inner) support.forget_resumer()
    support.note_resumer() coroutine.resume(inner) support.forget_resumer()
    support.note_resumer() support.resume(inner) support.forget_resumer()
    spin()
  end)
  support.note_resumer() outer() support.forget_resumer()
end

function places.deep()
  local function descend(depth)
    if depth > 0 then descend(depth - 1) else spin() end
  end
  descend(1000)
end

-- A coroutine calls back into the state that resumed it, which debug.getinfo cannot follow.
function places.states()
  support.remember_state()
  coroutine.wrap(function()
    support.call_on_main(function() support.burn(MILLISECONDS) end)
  end)()
end

for _, name in ipairs(arg) do
  local place = places[name]
  place()
end
ffi.C.usleep(400000) -- names are read from the live process
