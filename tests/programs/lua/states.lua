-- Two states that call each other back and forth.
local native = require "native"

function second()
  native.in_new_state("function third() require('native').spin() end third()")
end

local function first()
  native.in_new_state("local back = ... back('second')")
end

native.warm_up()
first()
