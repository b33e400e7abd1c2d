// Chain SECONDS: prints its own backtrace in a thread, outermost first, and spins there.
public class Chain {
	static volatile long sink;

	static void inner() {
		for (int i = 0; i < 100000; i++)
			sink += i;
	}

	static void middle(boolean print) {
		if (print) {
			StackTraceElement[] trace = new Throwable().getStackTrace();
			for (int i = trace.length - 1; i >= 0; i--)
				System.out.println(trace[i].getClassName() + "." + trace[i].getMethodName());
		}
		inner();
	}

	static class Worker extends Thread {
		double seconds;

		public void run() {
			middle(true);
			for (long end = System.nanoTime() + (long)(seconds * 1e9); System.nanoTime() < end;)
				middle(false);
		}
	}

	public static void main(String[] arguments) {
		Worker worker = new Worker();
		worker.seconds = Double.parseDouble(arguments[0]);
		worker.start();
	}
}
