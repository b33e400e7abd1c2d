-- The Lua frames of the running coroutine and of those that resumed it, outermost first.
local backtrace = {resumers = {}}

-- What debug.traceback calls the function at that level. Only 5.4's names are the right ones.
local function name_at(thread, level)
  local line = debug.traceback(thread, "", level):match("traceback:\n\t([^\n]*)")
  local name = line:match(": in (.*)")
  return name:match("'(.*)'$") or name
end

local function add_frames(frames, thread, first, with_places)
  for level = first, math.huge do
    local info = debug.getinfo(thread, level, "Sl")
    if not info then break end
    if info.what == "Lua" or info.what == "main" then
      local file = info.source:match("^@(.*)") or info.short_src
      local name = _VERSION == "Lua 5.4" and name_at(thread, level + (first > 0 and 1 or 0)) or "?"
      if name == "?" or name:match("^function <") then
        name = ("function <%s:%d>"):format(file, info.linedefined)
      end
      frames[#frames + 1] = with_places and ("%s (%s:%d)"):format(name, file, info.currentline) or name
    end
  end
end

-- Level 1 is the caller. The frames are joined by tabs.
function backtrace.text(level, with_places)
  local frames, reversed = {}, {}
  add_frames(frames, coroutine.running(), level + 2, with_places)
  for i = #backtrace.resumers, 1, -1 do
    add_frames(frames, backtrace.resumers[i], 0, with_places)
  end
  for i = #frames, 1, -1 do reversed[#reversed + 1] = frames[i] end
  return table.concat(reversed, "\t")
end

return backtrace
