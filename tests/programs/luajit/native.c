// The native side of the LuaJIT tests: a C module, and functions for the FFI.
#include "../burn.h"

#include <signal.h>

// LuaJIT's builds have conflicting packages of headers, and these are all that is needed.
typedef struct lua_State lua_State;
long lua_tointeger(lua_State *L, int index);
int lua_gettop(lua_State *L);
lua_State *lua_tothread(lua_State *L, int index);
void lua_call(lua_State *L, int arguments, int results);
int lua_pcall(lua_State *L, int arguments, int results, int handler);
int lua_resume(lua_State *L, int arguments);
int lua_yield(lua_State *L, int results);
void lua_xmove(lua_State *from, lua_State *to, int count);

static volatile int after_call;
static lua_State *main_state;

#define EXPORT __attribute__((noinline, noclone))

EXPORT int native_burn(lua_State *L)
{
	burn(lua_tointeger(L, 1));
	return 0;
}

EXPORT int native_call(lua_State *L)
{
	lua_call(L, lua_gettop(L) - 1, 0);
	return after_call;
}

EXPORT int native_pcall(lua_State *L)
{
	lua_pcall(L, lua_gettop(L) - 1, 0, 0);
	return after_call;
}

EXPORT int native_resume(lua_State *L)
{
	lua_resume(lua_tothread(L, 1), 0);
	return after_call;
}

EXPORT int native_yield(lua_State *L)
{
	return lua_yield(L, 0);
}

EXPORT int native_remember_state(lua_State *L)
{
	main_state = L;
	return 0;
}

// Calls a function on the remembered state, from a coroutine.
EXPORT int native_call_on_main(lua_State *L)
{
	lua_xmove(L, main_state, 1);
	lua_call(main_state, 0, 0);
	return after_call;
}

EXPORT int native_mark(lua_State *L)
{
	(void)L;
	return raise(SIGURG);
}

EXPORT void ffi_burn(long milliseconds)
{
	burn(milliseconds);
	after_call = 0;
}

EXPORT void ffi_call_back(void (*function)(void))
{
	function();
	after_call = 0;
}

// Which of these a sample is in tells which Lua function called it.
#define LEAF(number)                                      \
	EXPORT int leaf_##number(int rounds)              \
	{                                                 \
		for (volatile int i = 0; i < rounds; i++) \
			continue;                         \
		return number;                            \
	}
LEAF(0)
LEAF(1)
LEAF(2)
LEAF(3)
LEAF(4)
LEAF(5)
LEAF(6)
