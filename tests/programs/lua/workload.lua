-- workload.lua [ROUNDS]: parses and evaluates generated expressions, then sorts and formats the
-- results. A fixed amount of work, about a second by default.
local rounds = tonumber((...)) or 100

local seed = 1
local function random(limit)
  seed = seed * 16807 % 2147483647
  return seed % limit + 1
end

local function generate(depth)
  if depth == 0 then return tostring(random(99)) end
  local operator = ({"+", "-", "*"})[random(3)]
  return "(" .. generate(depth - 1) .. " " .. operator .. " " .. generate(random(depth) - 1) .. ")"
end

local function tokens(text)
  return coroutine.wrap(function()
    for number, symbol in text:gmatch("(%d*)(%p?)") do
      if number ~= "" then coroutine.yield(tonumber(number)) end
      if symbol ~= "" then coroutine.yield(symbol) end
    end
  end)
end

local Residue = {}
local function residue(value) return setmetatable({value = value % 10007}, Residue) end
function Residue.__add(a, b) return residue(a.value + b.value) end
function Residue.__sub(a, b) return residue(a.value - b.value) end
function Residue.__mul(a, b) return residue(a.value * b.value) end

local Parser = {}
Parser.__index = Parser

function Parser:expect(wanted)
  if self.next_token() ~= wanted then error("expected " .. wanted) end
end

function Parser:expression()
  local token = self.next_token()
  if type(token) == "number" then return token end
  local node = {left = self:expression(), operator = self.next_token(), right = self:expression()}
  self:expect(")")
  return node
end

local function parse(text)
  local tree = setmetatable({next_token = tokens(text)}, Parser):expression()
  return tree
end

local function evaluate(node)
  if type(node) == "number" then return residue(node) end
  local left, right = evaluate(node.left), evaluate(node.right)
  if node.operator == "+" then return left + right end
  if node.operator == "-" then return left - right end
  return left * right
end

local function report(results)
  table.sort(results, function(a, b) return a.value < b.value end)
  local lines = {}
  for i, result in ipairs(results) do lines[i] = ("%d: %d"):format(i, result.value) end
  return #table.concat(lines, "\n")
end

local function round()
  local results = {}
  for i = 1, 100 do
    local text = generate(7)
    local parsed, tree = pcall(parse, i % 10 == 0 and text:sub(1, -2) or text)
    if parsed then results[#results + 1] = evaluate(tree) end
  end
  return (report(results))
end

local total = 0
for _ = 1, rounds do total = total + round() end
print(total)
