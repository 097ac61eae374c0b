import java.io.InputStream;
import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.management.ManagementFactory;
import java.nio.charset.StandardCharsets;
import java.util.function.IntUnaryOperator;
import java.util.zip.CRC32;

/** java Shapes LIBRARY MILLISECONDS SHAPE...: runs each shape of stack for that much CPU time. */
public class Shapes {
    static volatile int sink;

    static long cpuMillis() {
        return ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() / 1_000_000;
    }

    /** The irregular step keeps the compilers from dropping the loop's safepoint. */
    public static int burn(int x) {
        for (long left = 20_000; left > 0; left -= 1 + (x & 1))
            x += 1_000_003 / ((x & 1023) + 1) + 1; // the hot line
        return x;
    }

    static int inner(int x) {
        return burn(x); // inner calls
    }

    static int outer(int x) {
        return inner(x) + 1; // outer calls
    }

    static void lines() {
        sink = outer(sink);
    }

    static int größe𝒳(int x) {
        return burn(x);
    }

    static void names() {
        sink = größe𝒳(sink);
    }

    static IntUnaryOperator operator = x -> burn(x);

    static void lambdas() {
        sink = operator.applyAsInt(sink);
    }

    static MethodHandle handle;

    static void handles() throws Throwable {
        if (handle == null)
            handle = MethodHandles.lookup().findStatic(Shapes.class, "inner", MethodType.methodType(int.class, int.class));
        sink = (int) handle.invokeExact(sink);
    }

    interface Step {
        int step(int x, long a, long b, long c, long d, long e, long f);
    }

    static final Step[] STEPS = {new One(), new Two(), new Three(), new Four()};

    static class One implements Step {
        public int step(int x, long a, long b, long c, long d, long e, long f) { return x + 1; }
    }

    static class Two implements Step {
        public int step(int x, long a, long b, long c, long d, long e, long f) { return x * 3; }
    }

    static class Three implements Step {
        public int step(int x, long a, long b, long c, long d, long e, long f) { return x ^ (int) f; }
    }

    static class Four implements Step {
        public int step(int x, long a, long b, long c, long d, long e, long f) { int y = x >> 1; return x - y; }
    }

    /** Nearly all its time goes on dispatch stubs, prologues and epilogues. */
    static int dispatch(int x) {
        for (int i = 0; i < 5_000; i++)
            x = STEPS[i & 3].step(x, 1, 2, 3, 4, 5, i);
        return x;
    }

    static void calls() {
        sink = dispatch(sink);
    }

    static final byte[] FROM = new byte[1 << 16], TO = new byte[1 << 16];

    static void copy() {
        System.arraycopy(FROM, 0, TO, 1, FROM.length - 1 - (sink & 1));
    }

    static void checksum() {
        CRC32 crc = new CRC32();
        crc.update(FROM);
        sink = (int) crc.getValue();
    }

    static void power() {
        double sum = 0;
        for (int i = 0; i < 500; i++)
            sum += Math.pow(1.1 + i, 1.7) + Math.sin(1e22 * i);
        sink = (int) sum;
    }

    static void intrinsics() {
        for (int i = 0; i < 200; i++) {
            copy();
            checksum();
            power();
        }
    }

    static native int intoNative(int x);

    static int backInJava(int x) {
        return burn(x);
    }

    static void jni() {
        sink = intoNative(sink);
    }

    static int thrower(int depth) {
        if (depth == 0)
            throw new IllegalStateException();
        return thrower(depth - 1) + 1;
    }

    static void exceptions() {
        for (int i = 0; i < 100; i++) {
            try {
                thrower(5);
            } catch (IllegalStateException expected) {
                sink++;
            }
        }
    }

    static final Object[] KEPT = new Object[1 << 14];

    static void allocation() {
        for (int i = 0; i < 10_000; i++)
            KEPT[i * 31 & KEPT.length - 1] = new Object[] {KEPT[i] == null ? null : KEPT[i].getClass(), new int[i & 63]};
    }

    static class Only {
        int value() { return 1; }
    }

    static class Other extends Only {
        int value() { return 2; }
    }

    static Only only = new Only();
    static Runnable pause = () -> {};

    static int inlinedInDoomed() {
        pause.run();
        return only.value();
    }

    /** Compiled on the assumption that nothing overrides `value`. */
    static int doomed() {
        return inlinedInDoomed() + 1;
    }

    static void afterDeoptimisation(long millis) {
        try {
            sink = Class.forName("Shapes$Other").hashCode();
        } catch (ClassNotFoundException e) {
            throw new AssertionError(e);
        }
        for (long end = cpuMillis() + millis; cpuMillis() < end;)
            sink = burn(sink);
    }

    static void deoptimised(long millis) {
        Runnable[] pauses = {() -> sink++, () -> sink--, () -> sink ^= 1};
        for (int i = 0; i < 60_000; i++) {
            pause = pauses[i % pauses.length];
            sink = doomed();
        }
        pause = () -> afterDeoptimisation(millis);
        sink = doomed();
    }

    /** Copies of this class differ in one digit of their names, so they fit the memory of those before. */
    public static class Copy0 implements IntUnaryOperator {
        public int applyAsInt(int x) {
            for (int i = 0; i < 40; i++)
                x = burn(x);
            return x;
        }
    }

    static class Loader extends ClassLoader {
        static final String TEMPLATE = template();

        static String template() {
            try (InputStream in = Shapes.class.getResourceAsStream("Shapes$Copy0.class")) {
                return new String(in.readAllBytes(), StandardCharsets.ISO_8859_1);
            } catch (java.io.IOException e) {
                throw new AssertionError(e);
            }
        }

        IntUnaryOperator copy(int digit) throws Exception {
            byte[] bytes = TEMPLATE.replace("Copy0", "Copy" + digit).getBytes(StandardCharsets.ISO_8859_1);
            return (IntUnaryOperator) defineClass(null, bytes, 0, bytes.length).getConstructor().newInstance();
        }
    }

    static void runCopy(int digit) throws Exception {
        IntUnaryOperator copy = new Loader().copy(digit);
        for (long end = cpuMillis() + 25; cpuMillis() < end;)
            sink = copy.applyAsInt(sink);
    }

    static void runs1() throws Exception { runCopy(1); }
    static void runs2() throws Exception { runCopy(2); }
    static void runs3() throws Exception { runCopy(3); }

    static void unloading() throws Exception {
        runs1();
        System.gc();
        runs2();
        System.gc();
        runs3();
        System.gc();
    }

    static int descend(int depth) {
        return depth == 0 ? burn(burn(burn(sink))) : descend(depth - 1) + 1;
    }

    static void deep() {
        sink = descend(900);
    }

    static void tooDeep() {
        sink = descend(5_000);
    }

    static void run(String shape, long millis) throws Throwable {
        for (long end = cpuMillis() + millis; cpuMillis() < end;) {
            switch (shape) {
                case "lines" -> lines();
                case "names" -> names();
                case "lambdas" -> lambdas();
                case "handles" -> handles();
                case "calls" -> calls();
                case "intrinsics" -> intrinsics();
                case "jni" -> jni();
                case "exceptions" -> exceptions();
                case "allocation" -> allocation();
                case "deoptimised" -> deoptimised(millis);
                case "unloading" -> unloading();
                case "deep" -> deep();
                case "tooDeep" -> tooDeep();
                default -> throw new IllegalArgumentException(shape);
            }
        }
    }

    public static void main(String[] arguments) throws Throwable {
        System.load(arguments[0]);
        for (int i = 2; i < arguments.length; i++)
            run(arguments[i], Long.parseLong(arguments[1]));
    }
}
