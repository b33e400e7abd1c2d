/* A module that uses CPU time in C, calls back into Lua, and runs other states. */
#include "../burn.h"

#include <lauxlib.h>
#include <lualib.h>
#include <signal.h>

int luaopen_native(lua_State *L);

static int native_spin(lua_State *L)
{
	burn(15);
	return 0;
}

/* A profiler needs a moment to analyse a library that has just been loaded. */
static int native_warm_up(lua_State *L)
{
	for (long end = cpu_microseconds() + 150000; cpu_microseconds() < end;)
		for (volatile int i = 0; i < 10000; i++)
			continue;
	return 0;
}

static int native_call(lua_State *L)
{
	lua_call(L, lua_gettop(L) - 1, 0);
	return 0;
}

/* Tells a stepper where to start and stop. */
static int native_mark(lua_State *L)
{
	return raise(SIGURG);
}

static lua_State *new_state(void)
{
	lua_State *L = luaL_newstate();
	luaL_openlibs(L);
	lua_getglobal(L, "package");
	lua_getfield(L, -1, "preload");
	lua_pushcfunction(L, luaopen_native);
	lua_setfield(L, -2, "native");
	lua_settop(L, 0);
	return L;
}

/* Calls a global function of the first state, without protection. */
static int call_back(lua_State *L)
{
	lua_State *first = lua_touserdata(L, lua_upvalueindex(1));
	lua_getglobal(first, lua_tostring(L, 1));
	lua_call(first, 0, 0);
	return 0;
}

/* Runs source text in a state of its own, which gets call_back as its argument. */
static int native_in_new_state(lua_State *L)
{
	lua_State *other = new_state();
	luaL_loadstring(other, lua_tostring(L, 1));
	lua_pushlightuserdata(other, L);
	lua_pushcclosure(other, call_back, 1);
	int failed = lua_pcall(other, 1, 0, 0);
	lua_close(other);
	return failed ? luaL_error(L, "the other state failed") : 0;
}

int luaopen_native(lua_State *L)
{
	static const luaL_Reg functions[] = {{"spin", native_spin},
					     {"call", native_call},
					     {"warm_up", native_warm_up},
					     {"mark", native_mark},
					     {"in_new_state", native_in_new_state}};
	lua_newtable(L);
	for (size_t i = 0; i < sizeof(functions) / sizeof(*functions); i++) {
		lua_pushcfunction(L, functions[i].func);
		lua_setfield(L, -2, functions[i].name);
	}
	return 1;
}
