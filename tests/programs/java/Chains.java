import java.io.InputStream;
import java.lang.StackWalker.Option;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import java.util.TreeSet;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.function.IntUnaryOperator;

// Chains MODE SECONDS: runs calls of many kinds. Every path ends in spin(), and in its first rounds that
// notes the JVM's own backtrace. Those go to the file "backtraces", outermost frame first.
public class Chains {
	static final Set<String> backtraces = new TreeSet<>();
	static boolean isTracing;
	static int work = 30;
	static long end;
	static volatile int sink;

	static native int throughC(int value); // calls fromC()
	static native void mark(); // starts or ends single steps

	static void trace() {
		List<String> frames = new ArrayList<>();
		StackWalker.getInstance(Set.of(Option.SHOW_HIDDEN_FRAMES)).forEach(frame -> frames.add(0,
			frame.getClassName() + " " + frame.getMethodName() + " " + frame.getFileName() + " " +
			frame.getLineNumber()));
		backtraces.add(String.join(";", frames.subList(0, frames.size() - 1)));
	}

	public static int spin(int value) {
		if (isTracing)
			trace();
		for (int i = 0; i < work; i++)
			value = value * 31 + sink;
		return value;
	}

	interface Shape { int area(int value); }
	static abstract class Base implements Shape { abstract int edge(int value); }
	static class Square extends Base {
		public int area(int value) { return spin(value) + 1; }
		int edge(int value) { return spin(value) + 2; }
	}
	static class Circle extends Base {
		public int area(int value) { return spin(value) + 3; }
		int edge(int value) { return spin(value) + 4; }
	}
	static class Größe extends Base {
		public int area(int value) { return spin(value) + 5; }
		synchronized int edge(int value) { return 测量(value, 1, 2, 3, 4, 5, 6, 7, 8.0); }
	}

	static final Base[] bases = {new Square(), new Circle(), new Größe()};
	static final Object[] shapes = bases.clone();
	static final int[] numbers = new int[64];

	static int 测量(int value, long a, long b, long c, long d, long e, long f, long g, double h) {
		return spin(value) + (int)(a + b + c + d + e + f + g + h);
	}

	static int dispatch(int value) {
		for (Base base : bases)
			value = base.edge(value);
		for (Object shape : shapes)
			value = ((Shape)shape).area(value);
		return value;
	}

	static int fromC(int value) { return spin(value); }

	static int thrower(int value) {
		throw new IllegalStateException(spin(value) == 0 ? "zero" : "other") {
			public Throwable fillInStackTrace() { return this; }
		};
	}

	static int passer(int value) { return thrower(value) + 1; }

	static int catcher(int value) {
		try {
			return passer(value);
		} catch (IllegalStateException e) {
			return spin(value);
		}
	}

	static int recurse(int depth, int value) {
		return depth == 0 ? spin(value) : recurse(depth - 1, value) + 1;
	}

	static int useStubs(int value) {
		System.arraycopy(numbers, value & 7, numbers, 8, 40 + (value & 7));
		return spin(value + (int)Math.sin(value & 15));
	}

	static int round(int value) {
		IntUnaryOperator lambda = x -> spin(x) + 1;
		value = lambda.applyAsInt(value);
		value = dispatch(value);
		value = throughC(value);
		value = catcher(value);
		value = useStubs(value);
		return recurse(3, value);
	}

	static boolean goesOn(int round) throws Exception {
		if (round == 1) {
			Files.write(Paths.get("backtraces"), backtraces);
			System.err.println("ready");
		}
		isTracing = round == 0;
		return round < 2 || round % 16 != 0 || System.nanoTime() < end;
	}

	static void rounds() throws Exception {
		for (int i = 0; goesOn(i); i++)
			sink = round(i);
	}

	// Takes single steps through the last rounds.
	static void stepped(int warmUp) throws Exception {
		work = 1;
		end = Long.MAX_VALUE;
		for (int i = 0; goesOn(i); i++) {
			if (i == warmUp || i == warmUp + 1)
				mark();
			sink = round(i);
		}
	}

	// While only one class has this method, compiled code takes it for granted.
	static class Only { int get() { return 1; } }
	static class Another extends Only { int get() { return 2; } }
	static Only only = new Only();

	static void invalidate(boolean isDue) throws Exception {
		if (isDue) {
			Class.forName("Chains$Another");
			rounds();
		}
	}

	static void inlinedInVictim(boolean isDue) throws Exception { invalidate(isDue); }

	static void victim(boolean isDue) throws Exception {
		sink = only.get();
		inlinedInVictim(isDue);
	}

	// Loads Plugin anew, with its method work_N named for a number. All four have one shape, so each is
	// likely to get the addresses of one that has been unloaded.
	static IntUnaryOperator loadPlugin(int number) throws Exception {
		byte[] code;
		try (InputStream in = Chains.class.getResourceAsStream("Plugin.class")) {
			code = new String(in.readAllBytes(), StandardCharsets.ISO_8859_1)
				.replace("work_N", "work_" + number).getBytes(StandardCharsets.ISO_8859_1);
		}
		return (IntUnaryOperator)new ClassLoader(Chains.class.getClassLoader()) {
			Class<?> define() { return defineClass("Plugin", code, 0, code.length); }
		}.define().getConstructor().newInstance();
	}

	static void usePlugin(int number) throws Exception {
		IntUnaryOperator plugin = loadPlugin(number);
		for (int i = isTracing ? 0 : 30000; i >= 0; i--)
			sink = plugin.applyAsInt(i);
	}

	static void churn() throws Exception {
		work = 300;
		for (int i = 0; goesOn(i) && (i < 2 || System.nanoTime() < end); i++) {
			usePlugin(0);
			System.gc();
			usePlugin(1);
			System.gc();
			usePlugin(2);
			System.gc();
		}
	}

	static void yieldDeep(int depth) throws Exception {
		if (depth > 0) {
			yieldDeep(depth - 1);
		} else {
			Thread.sleep(1);
			rounds();
		}
	}

	static void onVirtualThread(boolean yields) throws Exception {
		ExecutorService executor =
			(ExecutorService)Executors.class.getMethod("newVirtualThreadPerTaskExecutor").invoke(null);
		executor.submit(() -> {
			if (yields)
				yieldDeep(20);
			else
				rounds();
			return null;
		}).get();
	}

	static void sleep() throws Exception {
		System.err.println("ready");
		Thread.sleep((end - System.nanoTime()) / 1000000);
	}

	public static void main(String[] arguments) throws Exception {
		System.loadLibrary("chains");
		double amount = Double.parseDouble(arguments[1]);
		end = System.nanoTime() + (long)(amount * 1e9);
		switch (arguments[0]) {
		case "rounds": rounds(); break;
		case "stepped": stepped((int)amount); break;
		case "churn": churn(); break;
		case "virtual": onVirtualThread(false); break;
		case "yielded": onVirtualThread(true); break;
		case "sleep": sleep(); break;
		case "deoptimised":
			for (int i = 50000; i >= 0; i--)
				victim(i == 0);
		}
	}
}
