// Spins in two threads whose names are more than the kernel keeps.
public class Named {
    static volatile long sink;

    static void spin() {
        for (long end = System.nanoTime() + 300_000_000; System.nanoTime() < end;)
            sink++;
    }

    static void first() { spin(); }

    static void second() { spin(); }

    public static void main(String[] arguments) throws Exception {
        Thread[] threads = {new Thread(Named::first, "http-nio-8080-exec-1"),
                            new Thread(Named::second, "http-nio-8080-测量-2")};
        for (Thread thread : threads) {
            thread.start();
            thread.join();
        }
        Thread.sleep(200);
    }
}
