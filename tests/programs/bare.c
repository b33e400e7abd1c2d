// Spins for a moment two calls deep, with no libc: cc -static -nostdlib
static volatile long sink;

__attribute__((noinline)) static void spin(void)
{
	for (long i = 0; i < 10000000; i++)
		sink += i;
}

void _start(void)
{
	__asm__ volatile(".cfi_undefined rip");
	spin();
	__asm__ volatile("syscall" : : "a"(60), "D"(0)); // exit
}
