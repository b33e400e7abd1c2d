/* A library whose one useful export leads to a function and a variable that it does not export. */
static volatile long calls;
static volatile long table[3] = {1};

__attribute__((noipa)) static void count(void)
{
	calls++;
}

__attribute__((noipa)) static long run(void)
{
	return calls + table[2] * table[0];
}

long api_run(void)
{
	count();
	return run();
}

long api_idle(void)
{
	return calls;
}
