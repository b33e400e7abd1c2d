// XS subs that call back into Perl, each in one of the ways that there are.
#include "EXTERN.h"
#include "perl.h"
#include "XSUB.h"

void native_call(pTHX_ SV *code, I32 flags)
{
	dSP;
	PUSHMARK(SP);
	PUTBACK;
	call_sv(code, G_DISCARD | flags);
}

void native_eval(pTHX_ SV *text)
{
	eval_sv(text, G_DISCARD);
}

// Calls `between` while the context of `code` is pushed but not running.
void native_multicall(pTHX_ SV *code, SV *between)
{
	dSP;
	dMULTICALL;
	U8 gimme = G_SCALAR;
	PUSH_MULTICALL((CV *)SvRV(code));
	MULTICALL;
	if (SvOK(between))
		native_call(aTHX_ between, 0);
	POP_MULTICALL;
}

void native_spin(void)
{
	for (volatile long count = 0; count < 50000000; count++)
		;
}

MODULE = Native  PACKAGE = Native
PROTOTYPES: DISABLE

void
call(SV *code)
    CODE:
	native_call(aTHX_ code, 0);

void
guarded(SV *code)
    CODE:
	native_call(aTHX_ code, G_EVAL);

void
text(SV *text)
    CODE:
	native_eval(aTHX_ text);

void
multicall(SV *code, SV *between = &PL_sv_undef)
    CODE:
	native_multicall(aTHX_ code, between);

void
spin_with_cyclic_stacks()
    CODE:
	PL_curstackinfo->si_prev = PL_curstackinfo;
	native_spin();
	_exit(0);

void
spin_with_wild_sub()
    CODE:
	cxstack[1].blk_sub.cv = (CV *)&PL_sv_yes;
	native_spin();
	_exit(0);
