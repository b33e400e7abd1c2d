-- Stands in for LuaFileSystem, which is built for glibc. luacheck is given only files.
return {
  attributes = function(_, what) return what == "mode" and "file" or 0 end,
  currentdir = function() return "/" end,
}
