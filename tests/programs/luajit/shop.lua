-- A small service for nginx: it checks a request, yields once, and renders a sorted list.
local shop = {}

function shop.check()
  ngx.shared.counts:incr(ngx.var.uri, 1, 0)
  if not ngx.re.match(ngx.var.uri, [[^/(\w+/)*\w+$]], "jo") then return ngx.exit(403) end
end

local function price(item)
  local total = 0
  for i = 1, 200 do total = (total * 31 + item * i) % 10007 end
  return total
end

local function render(items)
  local rows = {}
  for i, item in ipairs(items) do
    rows[i] = ("<li>%s: %d</li>"):format(ngx.escape_uri(item.name), item.price)
  end
  return (ngx.re.gsub(table.concat(rows, "\n"), [[\bitem%20(\d+)]], "#$1", "jo"))
end

function shop.serve()
  local items = {}
  for i = 1, tonumber(ngx.req.get_uri_args().count) do
    items[i] = {name = "item " .. i, price = price(i)}
  end
  ngx.sleep(0)
  table.sort(items, function(a, b) return a.price < b.price end)
  ngx.say(render(items))
end

return shop
