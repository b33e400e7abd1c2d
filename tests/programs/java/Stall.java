// Stall SECONDS ROUNDS: a meter like stall.c's, under the frames that the class Frames puts it below.
// The benchmark writes that class. ROUNDS calls come first, to have the frames compiled.
public class Stall {
	static final long[] pauses = new long[1 << 20];
	static long nanoseconds;
	static int count;

	static void meter() {
		count = 0;
		for (long last = System.nanoTime(), end = last + nanoseconds; last < end;) {
			long now = System.nanoTime();
			if (now - last > 2000 && count < pauses.length)
				pauses[count++] = now - last;
			last = now;
		}
	}

	public static void main(String[] arguments) throws Exception {
		Runnable frames = (Runnable)Class.forName("Frames").getConstructor().newInstance();
		nanoseconds = 200;
		for (int i = Integer.parseInt(arguments[1]); i > 0; i--)
			frames.run();
		Thread.sleep(1000); // for the compilers and the profiler to settle
		nanoseconds = (long)(Double.parseDouble(arguments[0]) * 1e9);
		frames.run();
		java.util.Arrays.sort(pauses, 0, count);
		System.out.println("median_us " + pauses[count / 2] / 1e3);
	}
}
