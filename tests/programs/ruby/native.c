/* An extension: spin(MS) and spin_without_gvl(MS) use CPU time in C, and call_back yields. */
#include <ruby.h>
#include <ruby/thread.h>

#include "../burn.h"

static void *burn_for(void *milliseconds)
{
	burn(*(long *)milliseconds);
	return NULL;
}

static VALUE native_spin(VALUE self, VALUE milliseconds)
{
	burn(NUM2LONG(milliseconds));
	return Qnil;
}

static VALUE native_spin_without_gvl(VALUE self, VALUE milliseconds)
{
	long count = NUM2LONG(milliseconds);
	rb_thread_call_without_gvl(burn_for, &count, NULL, NULL);
	return Qnil;
}

static VALUE native_call(VALUE self)
{
	volatile VALUE result = rb_yield(Qnil); // not a tail call
	return result;
}

void Init_native(void)
{
	rb_define_global_function("spin", native_spin, 1);
	rb_define_global_function("spin_without_gvl", native_spin_without_gvl, 1);
	rb_define_global_function("call_back", native_call, 0);
}
