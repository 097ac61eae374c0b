import java.util.ArrayList;
import java.util.List;

/** java Virtual ROUNDS: virtual threads that yield deep in their stacks, and work as they come back up. */
public class Virtual {
    static volatile int sink;

    static int work(int x) {
        for (long left = 5_000; left > 0; left -= 1 + (x & 1))
            x += 1_000_003 / ((x & 1023) + 1) + 1;
        return x;
    }

    static int bottom(int x) {
        Thread.yield();
        return work(x);
    }

    /** It has more arguments than there are registers for them. */
    static int descend(int depth, long a, long b, long c, long d, long e, long f, long g) {
        int x = depth == 0 ? bottom(sink) : descend(depth - 1, b, c, d, e, f, g, a);
        return depth == 50 ? midway(x) : x + (int) g;
    }

    static int midway(int x) {
        return work(x);
    }

    static void task(int rounds) {
        for (int i = 0; i < rounds; i++)
            sink = descend(100, 1, 2, 3, 4, 5, 6, 7);
    }

    public static void main(String[] arguments) throws InterruptedException {
        int rounds = Integer.parseInt(arguments[0]);
        List<Thread> threads = new ArrayList<>();
        for (int i = 0; i < 8; i++)
            threads.add(Thread.ofVirtual().start(() -> task(rounds)));
        for (Thread thread : threads)
            thread.join();
    }
}
