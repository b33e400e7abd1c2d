-- Half of the time goes to each of two loops that call nothing.
local function loops(count)
  local x = 0
  for i = 1, count do x = x + i * 2 - 1 end
  for i = 1, count do x = x - i * 2 + 1 end
  return x
end

-- Rounds of one length could keep in step with the timer.
while os.clock() < 0.2 do loops(math.random(20000)) end
