-- What the LuaJIT test programs share. NATIVE is the path of native.c's library.
local ffi = require "ffi"
local library = os.getenv("NATIVE")
local support = {resumers = {}}

ffi.cdef [[
void ffi_burn(long milliseconds);
void ffi_call_back(void (*function)(void));
int leaf_0(int), leaf_1(int), leaf_2(int), leaf_3(int), leaf_4(int), leaf_5(int), leaf_6(int);
int usleep(int);
]]
support.C = ffi.load(library)
for name in ("burn call pcall resume yield remember_state call_on_main mark"):gmatch("%S+") do
  support[name] = assert(package.loadlib(library, "native_" .. name))
end

ffi.C.usleep(150000) -- a profiler needs a moment for a library that has just been loaded

local function describe(info, with_places)
  local file = info.source:match("^@(.*)") or info.short_src
  local name = info.name or info.what == "main" and "main chunk" or
               ("function <%s:%d>"):format(file, info.linedefined)
  return with_places and ("%s (%s:%d)"):format(name, file, info.currentline) or name
end

-- The Lua frames from that level out, joined by tabs, with the outermost first. Level 1 is the
-- caller. Before them come those of whoever has resumed this coroutine.
function support.backtrace(first, with_places)
  local frames = {}
  for level = first + 1, math.huge do
    local info = debug.getinfo(level, "Sln")
    if not info then break end
    if info.what ~= "C" then table.insert(frames, 1, describe(info, with_places)) end
  end
  local resumer = support.resumers[#support.resumers]
  if resumer then table.insert(frames, 1, resumer) end
  return table.concat(frames, "\t")
end

-- To be called on the line that resumes a coroutine.
function support.note_resumer()
  table.insert(support.resumers, (support.backtrace(2, true)))
end

function support.forget_resumer()
  table.remove(support.resumers)
end

return support
