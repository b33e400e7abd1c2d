// Spin keeps no frame pointer once it is optimised, so following that would skip Main.
using System.Runtime.CompilerServices;

static class Chain
{
    static long total;

    [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.AggressiveOptimization)]
    static long Mix(long a, long b) { return a * 31 + b % (a | 1) + (a ^ b) % (b | 1); }

    [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.AggressiveOptimization)]
    static long Spin(long a) { return Mix(a, a + 3) + Mix(a + 1, a); }

    static void Main()
    {
        for (long i = 1; i < 60000000; i++)
            total += Spin(i);
    }
}
